"""Which source rows each row of a dataset came from.

An origin is a small tree of plain dicts, which mirrors the operations that chose and joined the
rows but holds no data. docs/format.rst describes each type, since a store keeps it.
"""

import hashlib
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from toys.core.computed import Mixture, Permutation
from toys.core.schema import ATOMS
from toys.core.selections import Selection, as_index, at

Origin = dict[str, Any]
Span = tuple[Selection, Selection]

MOST_LEVELS = 48
"""A deeper origin is not kept by ``cache`` and ``save``, since it would grow without end."""

_NAMES: dict[int, tuple[Any, str]] = {}
"""The name of the source that each of the user's objects is."""
_OBJECTS: dict[int, tuple[Any, str]] = {}
"""What tells each object from a later one at the same address."""
_PROCESS = uuid.uuid4().hex


def source(length: int, name: str | None = None, **more: Any) -> Origin:
    """The origin of rows that are their own. Without a name, nothing else can have them."""
    return {"type": "source", "name": name or uuid.uuid4().hex, "length": length, **more}


def source_known_by(facts: Any, length: int) -> Origin:
    """The origin of rows that are the same whenever these facts are, such as their paths."""
    return source(length, _digest(facts))


def end_to_end_known_by(files: Sequence[tuple[Any, int]]) -> Origin:
    """The origin of the rows of files, from the facts and the length of each."""
    parts = [source_known_by(*each) for each in files if each[1]] or [source(0)]
    return {"type": "concat", "parts": parts} if parts[1:] else parts[0]


def _digest(facts: Any) -> str:
    return hashlib.blake2b(ascii(facts).encode(), digest_size=16).hexdigest()


def source_of(data: Any, length: int) -> Origin:
    """The origin of the rows of a user's object, which is the same each time that it is given."""
    try:
        return source(length, name_by(data, memory_of))
    except TypeError:
        # Nothing tells when a list is gone and another has its address, but its content does.
        is_list = isinstance(data, list | tuple | range)
        sample = [_glimpse(each) for each in data[:: length // 16 + 1]] if is_list else []
        return source_known_by((_PROCESS, id(data), sample), length)


def name_by(data: Any, facts_of: Callable[[Any], Any]) -> str:
    """Make an object one source with all others of the same facts, unless it has a name already."""
    return _kept(_NAMES, data, lambda: _digest(facts_of(data)))


def memory_of(data: Any) -> Any:
    """Facts that only equal views of one array share, or else those of this very object."""
    if type(data) not in (np.ndarray, np.memmap, np.recarray):
        return _kept(_OBJECTS, data, lambda: uuid.uuid4().hex)
    owner = data
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    return _kept(_OBJECTS, owner, lambda: uuid.uuid4().hex), place_in(owner, data)


def place_in(whole: Any, view: Any) -> Any:
    """Where a view lies in an array, and a few of its values, since that may have been refilled."""
    values = "" if view.dtype.hasobject else view.flat[:: view.size // 16 | 1].tobytes().hex()
    start = view.ctypes.data - whole.ctypes.data
    return start, view.shape, view.strides, view.dtype.str, view.dtype.names, values


def _kept(table: dict[int, tuple[Any, str]], data: Any, make: Callable[[], str]) -> str:
    """An object's entry in a table, which is made once and goes when the object does."""
    key = id(data)
    if key not in table:
        table[key] = weakref.ref(data, lambda _: table.pop(key, None)), make()
    return table[key][1]


def _glimpse(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return len(value), [_glimpse(item) for item in value[:2]]
    return hash(value) if type(value) in ATOMS else id(value)


def beside(origins: Sequence[Origin]) -> Origin:
    """The origin of rows whose columns have these."""
    parts = [part for o in origins for part in (o["parts"] if o["type"] == "zip" else [o])]
    distinct = list({_key(part): part for part in parts}.values()) if parts[1:] else parts
    return distinct[0] if len(distinct) == 1 else {"type": "zip", "parts": distinct}


def _key(origin: Origin) -> Any:
    rows = origin.get("rows")
    rows = id(rows) if isinstance(rows, np.ndarray | Mixture) else rows  # These have no hash.
    own = origin.get("name"), origin.get("size"), rows
    return origin["type"], own, origin.get("step"), *map(_key, origin.get("parts", ()))


def levels_of(origin: Origin) -> Iterator[Origin]:
    """An origin and all that it is made of."""
    yield origin
    for part in origin.get("parts", ()):
        yield from levels_of(part)


def rebuilt(origin: Origin, change: Callable[[Origin], Origin]) -> Origin:
    """A copy, with ``change`` applied to each level from the sources up."""
    parts = [rebuilt(part, change) for part in origin.get("parts", ())]
    return change({**origin, "parts": parts} if parts else origin)


def to_keep(origin: Origin, length: int) -> Origin:
    """The origin that a cache or a store of these rows has."""
    if _levels(origin) <= MOST_LEVELS:
        return origin
    return source(length) if are_distinct(origin) else source(length, reuse="reusing rows")


def _levels(origin: Origin) -> int:
    return 1 + max(map(_levels, origin.get("parts", ())), default=0)


def is_shuffled(origin: Origin) -> bool:
    """Whether some operation drew the rows in a random order."""
    return any(each.get("scrambled") or _is_drawn(each) for each in levels_of(origin))


def _is_drawn(level: Origin) -> bool:
    rows = level.get("rows")
    if not isinstance(rows, np.ndarray):
        return isinstance(rows, Permutation | Mixture)
    # Only toys' own rows are known to be distinct, and an ordered split leaves them in order.
    return level["distinct"] and not (_is_ascending(rows) or _is_ascending(rows[::-1]))


def are_distinct(origin: Origin) -> bool:
    """Whether the operations alone show that no two rows are copies or overlap."""
    levels = list(levels_of(origin))
    # Even windows that are apart may overlap another column, such as their targets.
    is_zipped = any(each["type"] == "zip" for each in levels)
    windows = [each for each in levels if each["type"] == "windows"]
    may_overlap = any(each["size"] > (1 if is_zipped else each["step"]) for each in windows)
    return not may_overlap and _sources_read_once(origin) is not None


def _sources_read_once(origin: Origin) -> set[str] | None:
    """The sources of one column in which no source row comes twice, if there is such a column."""
    if origin["type"] == "source":
        return {origin["name"]}
    found = map(_sources_read_once, origin["parts"])
    if origin["type"] == "concat":
        parts = list(found)
        every = set().union(*filter(None, parts))
        return every if all(parts) and len(every) == sum(len(p or ()) for p in parts) else None
    rows = origin.get("rows", range(0))
    is_once = isinstance(rows, range) or origin["distinct"] or _is_ascending(rows)
    return next(filter(None, found), None) if is_once else None


def _is_ascending(rows: Selection) -> bool:
    if isinstance(rows, range):
        return rows.step > 0
    return isinstance(rows, np.ndarray) and bool((rows[1:] > rows[:-1]).all())


class Traced(NamedTuple):
    """An origin spelled out, in numbers that count through the rows of all its sources."""

    columns: list[Selection]
    """For each column that has a source of its own, the source row of each row."""
    spans: list[Span]
    """For each column of windows or of packed rows, the first and the last source row of each."""


class Numbering:
    """Gives all the source rows that it meets one run of numbers, and traces origins to them."""

    def __init__(self) -> None:
        self.runs: dict[Any, range] = {}
        self.aliases: dict[range, Selection] = {}
        """Windows over scattered rows get a run of their own, which stands for those rows."""

    @property
    def count(self) -> int:
        return next(reversed(self.runs.values()), range(0)).stop

    def _run(self, name: Any, length: int) -> range:
        return self.runs.setdefault((name, length), range(self.count, self.count + length))

    def traced(self, origin: Origin) -> Traced:
        if origin["type"] == "source":
            return Traced([self._run(origin["name"], origin["length"])], [])
        parts = [self.traced(part) for part in origin["parts"]]
        match origin["type"]:
            case "zip":
                return self._beside(parts)
            case "subset":
                rows, (columns, spans) = origin["rows"], parts[0]
                return Traced(
                    [at(c, rows) for c in columns], [(at(a, rows), at(b, rows)) for a, b in spans]
                )
            case "windows":
                size, step, length = origin["size"], origin["step"], len(parts[0].columns[0])
                firsts, lasts = range(0, length - size + 1, step), range(size - 1, length, step)
                columns = [at(column, firsts) for column in parts[0].columns]
                return Traced(columns, self._spans(parts[0], firsts, lasts))
            case "pack":  # Rows that begin with one sequence are no copies, unless all else agrees.
                spans = self._spans(parts[0], origin["rows"][:-1], origin["rows"][1:] - 1)
                return Traced([low for low, _ in spans], spans)
        columns = _end_to_end([part.columns for part in parts])
        if not any(part.spans for part in parts):
            return Traced(columns, [])
        each = [part.spans or [(part.columns[0], part.columns[0])] for part in parts]
        lows, highs = (_end_to_end([[span[k] for span in own] for own in each]) for k in (0, 1))
        return Traced(columns, list(zip(lows, highs, strict=True)))

    def _beside(self, parts: list[Traced]) -> Traced:
        """A column from the same series as some windows, such as a target, is a span too."""
        spans = [span for part in parts for span in part.spans]
        windowed = {self._run_of(c) for part in parts if part.spans for c in part.columns if len(c)}
        plain = [c for part in parts if not part.spans for c in part.columns if len(c) and spans]
        spans += [(c, c) for c in plain if self._run_of(c) in windowed]
        return Traced([c for part in parts for c in part.columns], spans)

    def _run_of(self, column: Selection) -> range:
        first = int(as_index(at(column, range(1)))[0])
        return next(run for run in self.runs.values() if first in run)

    def _spans(self, cells: Traced, firsts: Selection, lasts: Selection) -> list[Span]:
        length, spans = len(cells.columns[0]), []
        for low, high in cells.spans or [(column, column) for column in cells.columns]:
            is_run = isinstance(low, range) and low.step == 1
            if not (is_run or (cells.spans and _is_ascending(low))):
                rows = low
                name = low if isinstance(low, range) else hash(as_index(low).tobytes())
                low = high = self._run(name, length)
                self.aliases[low] = rows
            spans.append((at(low, firsts), at(high, lasts)))
        return spans


def _end_to_end(parts: list[list[Selection]]) -> list[Selection]:
    # A part with fewer columns than others repeats its first, which changes no comparison.
    return [
        np.concatenate([as_index(part[j if j < len(part) else 0]) for part in parts])
        for j in range(max(map(len, parts)))
    ]
