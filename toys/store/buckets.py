"""Stores at a URL: reading a manifest, and writing a store whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from toys.core.limits import MOST_MANIFEST_BYTES, check_manifest
from toys.disks.cache import home
from toys.disks.pools import in_parallel
from toys.disks.remote import Options, call, without_secrets
from toys.store.folders import DATA, MANIFEST, parsed, replaceable, scratch


def remote_manifest(url: str, options: Options) -> dict[str, Any]:
    def content(system: Any, path: str) -> bytes:
        system.invalidate_cache()
        size = system.size(path)
        return system.cat_file(path) if size <= MOST_MANIFEST_BYTES else size  # type: ignore[no-any-return]

    try:
        found = call(f"{url}/{MANIFEST}", options, content)
    except FileNotFoundError:
        problem = f"there is no store at {without_secrets(url)}. Write one with toys.save."
        raise FileNotFoundError(problem) from None
    check_manifest(found if isinstance(found, int) else len(found), without_secrets(url))
    return parsed(found, without_secrets(url))


def _replaced(url: str, options: Options, overwrite: bool) -> Any:
    """The name of the data that a save would replace, if there is any."""

    def names(system: Any, path: str) -> list[str]:
        system.invalidate_cache()
        return [name.removeprefix(path).strip("/") for name in system.find(path)]

    # Data without a manifest is what a killed save has left.
    if all(DATA.fullmatch(name.partition("/")[0]) for name in call(url, options, names)):
        return None
    return replaceable(without_secrets(url), partial(remote_manifest, url, options), overwrite)


@contextmanager
def uploaded(url: str, options: Options, *, overwrite: bool) -> Iterator[tuple[Path, bool]]:
    """As ``drafted``. The folder is a local one, and its manifest is sent last."""

    def send(file: Path, to: str) -> None:
        def put(system: Any, path: str) -> None:
            if not system.async_impl:  # Those are object stores, where this would make a bucket.
                system.makedirs(path.rpartition("/")[0], exist_ok=True)
            system.put_file(os.fspath(file), path)

        call(f"{url}/{to}", options, put)

    def remove(data: Any) -> None:
        with suppress(OSError):
            if isinstance(data, str) and DATA.fullmatch(data):
                call(f"{url}/{data}", options, lambda system, path: system.rm(path, recursive=True))

    exists = _replaced(url, options, overwrite) is not None
    home().mkdir(0o700, parents=True, exist_ok=True)
    with scratch(home()) as folder:
        yield folder, exists
        files = [file for file in folder.iterdir() if file.name != MANIFEST]
        try:
            in_parallel(lambda file: send(file, f"{folder.name}/{file.name}"), files, waits=True)
            replaced = _replaced(url, options, overwrite)
        except BaseException:
            remove(folder.name)
            raise
        # If this fails, it may yet have arrived, so the data stays.
        send(folder / MANIFEST, MANIFEST)
    remove(replaced)
