"""``files``."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence, Set
from itertools import islice
from string import Formatter
from typing import Any

from toys.blocks import block_of
from toys.core.errors import abridged
from toys.core.origins import source_known_by
from toys.core.schema import Schema
from toys.node import Columns, InMemory, Node, derived

_FIELDS = {"": ("[^/]+", str), "d": ("[0-9]+", int)}
_ANY_DEPTH = "**"


def files(root: str | os.PathLike[str], pattern: str) -> Node:
    """The files under ``root`` that match ``pattern``, sorted, as rows of (path, \\*fields).

    ``{name}`` matches part of a file's or folder's name and becomes a column of strings, or with
    ``{name:d}`` of integers. ``*`` matches without making a column, and ``**`` matches any number
    of folders, and ``{jpg,png}`` either word. An extension matches in any letter case.

    Hidden files and folders are skipped, unless the pattern spells out their dot.

    :param root: the folder.
    :param pattern: for the paths below it.

    >>> ds = toys.files(toys.__path__[0], "{floor}/{module}.py")
    >>> toys.names(ds), ds[0][1:]
    (('path', 'floor', 'module'), ('blocks', '__init__'))
    """
    return derived(f"files({pattern!r})", listing(root, pattern), {})


def listing(root: str | os.PathLike[str], pattern: str, extensions: Set[str] | None = None) -> Node:
    """The rows of :func:`files`, perhaps only those with these extensions in lower case."""
    if not isinstance(pattern, str):
        raise TypeError(f"pattern must be a string such as '{{label}}/*.jpg', not {pattern!r}.")
    folder = os.path.abspath(os.path.expanduser(root))
    if not os.path.isdir(folder):
        raise (NotADirectoryError if os.path.exists(folder) else FileNotFoundError)(
            f"{folder} is not a folder. Pass the folder first, and the pattern below it second."
        )
    segments = [segment for segment in _composed(pattern).split("/") if segment not in ("", ".")]
    if not segments or pattern.startswith("/") or ".." in segments:
        raise ValueError(
            f"the pattern {pattern!r} must name files below the root, as '{{label}}/*.jpg' does."
        )
    segments += ["*"] * (segments[-1] == _ANY_DEPTH)
    whole, fields = _compile(segments)
    steps = [None if each == _ANY_DEPTH else _compile([each])[0] for each in segments]
    found = set(_walk(folder, "", steps))
    if extensions is not None:
        found = {path for path in found if os.path.splitext(path)[1].lower() in extensions}
    pairs = [(match, path) for path in found if (match := whole.fullmatch(_composed(path)))]
    numbers = [name for name, kind in fields.items() if kind is int]
    pairs.sort(key=lambda pair: (_sort_key(pair[0], numbers), pair[1]))
    matches = [match for match, _ in pairs]
    if not matches:
        near = list(islice(_walk(folder, "", [None, _compile(["*"])[0]]), 4))
        raise FileNotFoundError(
            f"no {'image' if extensions else 'file'} under {folder} matches {pattern!r}. "
            + (f"Make it fit whole paths such as {abridged(near)}." if near else "It holds none.")
            + " For all of them, with no label, pass '**/*'." * bool(near and extensions)
        )
    prefix = os.path.join(folder, "")
    columns = [[prefix + path for _, path in pairs]]
    columns += [[kind(match[name]) for match in matches] for name, kind in fields.items()]
    parts = [InMemory(block_of(column)) for column in columns]
    node = Columns(Schema(tuple, ("path", *fields)), parts, len(matches))
    real = os.path.join(os.path.realpath(folder), "")
    node.rooted(source_known_by("\0".join(real + path for _, path in pairs), node.length))
    return node


def _composed(name: str) -> str:
    """One spelling for each accented letter. macOS writes them as two characters."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def _sort_key(match: re.Match[str], numbers: Sequence[str]) -> str:
    """The path, such that folders sort before longer names, and integer fields by value."""
    path = match[0]
    for name in reversed(numbers):
        path = path[: match.start(name)] + match[name].zfill(20) + path[match.end(name) :]
    return path.replace("/", "\0")


def _compile(segments: Sequence[str]) -> tuple[re.Pattern[str], dict[str, Any]]:
    """The expression for a relative path, and the type of each of its fields."""
    fields: dict[str, Any] = {}
    regex = ""
    for segment in segments:
        if segment == _ANY_DEPTH:
            regex += "(?:[^/]+/)*"
            continue
        regex += "" if segment.startswith(".") else r"(?!\.)"
        for text, name, kind, conversion in _parsed(segment):
            is_last = name is None and segment.endswith(text)
            stem, dot, ending = text.rpartition(".") if is_last and "." in text else (text, "", "")
            regex += _wildcards(stem) + (f"(?i:{_wildcards(dot + ending)})" if dot else "")
            if name is None:
                continue
            if "," in name and not (kind or conversion):
                regex += f"(?i:{'|'.join(map(_wildcards, name.split(',')))})"
                continue
            if not name.isidentifier() or name == "path" or kind not in _FIELDS or conversion:
                raise ValueError(
                    f"cannot read the field {name!r} in {segment!r}. Write {{name}}, or {{name:d}} "
                    "for an integer, with any name but 'path'; or * to make no column."
                )
            matcher, convert = _FIELDS[kind or ""]
            regex += f"(?P={name})" if name in fields else f"(?P<{name}>{matcher})"
            fields.setdefault(name, convert)
        regex += "/"
    return re.compile(regex.removesuffix("/")), fields


def _wildcards(text: str) -> str:
    return "[^/]*".join(map(re.escape, re.split(r"\*+", text)))


def _parsed(segment: str) -> list[Any]:
    try:
        return list(Formatter().parse(segment))
    except ValueError:
        raise ValueError(
            f"a brace in {segment!r} has no partner. Write {{{{ or }}}} for a brace itself."
        ) from None


def _walk(
    folder: str, prefix: str, steps: Sequence[re.Pattern[str] | None], above: tuple[str, ...] = ()
) -> Iterator[str]:
    """The relative paths of files whose names fit the steps; None is any number of folders.

    Unlike ``glob``, this raises for a folder that cannot be read, rather than lose its files.
    """
    step, *rest = steps
    if step is None:
        if (real := os.path.realpath(folder)) in above:  # A link to a folder above.
            return
        yield from _walk(folder, prefix, rest, above)
        above += (real,)
    with os.scandir(folder) as scan:
        entries = [
            e for e in scan if (step.fullmatch(_composed(e.name)) if step else e.name[0] != ".")
        ]
    if not rest:
        yield from [prefix + entry.name for entry in entries if entry.is_file()]
        return
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", rest if step else steps, above)
