"""Calls to fsspec, which are tried again and keep credentials out of their errors."""

import re
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from toys.core.extras import library

PAUSES = (0.1, 0.5, 2.0)
"""Seconds between tries. A library such as s3fs also tries again by itself within each."""

_FINAL = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, ImportError)
_USER, _QUERY = re.compile(r"(?<=://)([^/]*)@"), re.compile(r"(?<=\?)(.*=.*)")


class Options(dict[str, Any]):
    """``storage_options``, which may be secret."""

    def __repr__(self) -> str:
        return "{...}"


def is_url(path: Any) -> bool:
    return isinstance(path, str) and "://" in path


def without_secrets(url: str) -> str:
    """A URL without its user, password and signature."""
    return _USER.sub("", _QUERY.sub("", url).removesuffix("?"))


def call(url: str, options: Options, action: Callable[[Any, str], Any]) -> Any:
    """``action(file_system, path)``."""
    url_to_fs = library("fsspec.core", "remote").url_to_fs
    for pause in (*PAUSES, None):
        try:
            return action(*url_to_fs(url, **options))
        except Exception as error:
            kind = next((each for each in _FINAL if isinstance(error, each)), OSError)
            problem = f"{type(error).__name__}: {error}"
        if pause is None or kind is not OSError:
            break
        time.sleep(pause)
    for secret in sorted(_secrets(url, options), key=len, reverse=True):
        problem = problem.replace(secret, "***")
    fix = "Check the address, the network and storage_options."
    if kind is ImportError:
        fix = 'For S3, install the extra, as with: pip install ".[remote]"'
    # Outside the handler, the library's own error is not chained to this one.
    raise kind(f"cannot use {without_secrets(url)} ({problem}). {fix}")


def _secrets(url: str, options: Any) -> set[str]:
    found = [*_USER.findall(url), *_QUERY.findall(url)]
    found += [part.rpartition("=")[2] for each in found for part in re.split("[:&]", each)]
    return {s for each in (*found, *_texts(options)) for s in (each, unquote(each)) if len(s) > 3}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
