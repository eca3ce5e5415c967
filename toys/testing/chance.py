"""Checks that must tell a fault from a dataset's own randomness.

Each counts events that go either way with equal chance in a sound dataset, and reports a fault only
when ``EVIDENCE`` of them all went one way.
"""

import hashlib
import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from toys.core.generators import Generators, held_by
from toys.core.schema import schema_of
from toys.testing.values import ROUNDING, difference, snapshot
from toys.testing.workers import started

EVIDENCE, ROUNDS = 30, 100

_COLUMNS = "its columns"


def labelled(row: Any) -> dict[str, Any]:
    """A copy of a row's cells, by what a message calls them."""
    schema = schema_of(row)
    if schema.container is np.ndarray:
        return {"its values": snapshot(row)}
    keys = schema.names if schema.container is dict else range(schema.width)
    cells = zip(keys, schema.cells(row), strict=True)
    return {f"column {key!r}": snapshot(cell) for key, cell in cells}


def disagreement(
    keys: Sequence[int], one: Callable[[], Iterator[Any]], other: Callable[[], Iterator[Any]]
) -> str | None:
    """Describe a cell that two ways of reading give differently, if chance cannot explain it.

    It cannot if one way always gives the same value, and the other often does not.
    """

    def cells(rows: Iterator[Any]) -> dict[tuple[int, str], Any]:
        found = {}
        for place, row in enumerate(map(labelled, rows)):
            found[place, _COLUMNS] = sorted(row)
            found.update({(place, label): cell for label, cell in row.items()})
        return found

    first = cells(one()), cells(other())
    steady = {key: {0, 1} for key in first[0]}
    misses: Counter[tuple[int, str]] = Counter()
    examples = {}
    for _ in range(ROUNDS):
        now = cells(one()), cells(other())
        for key, sides in list(steady.items()):
            sides -= {s for s in sides if difference(now[s].get(key), first[s].get(key), ROUNDING)}
            if not sides:
                del steady[key]
            elif found := difference(now[0].get(key), now[1].get(key), ROUNDING):
                misses[key] += 1
                examples[key] = found
                if misses[key] == EVIDENCE:
                    return f"row {keys[key[0]]}, {key[1]}: {found}"
        if not any(misses[key] for key in steady):
            break
    return None


class Trace(NamedTuple):
    """What one worker saw of a dataset's randomness."""

    random_cells: dict[str, bytes]
    """A digest of all that was read, for each column that often changed between two reads."""
    generators: set[tuple[str, bytes]]
    """The type and final state of each generator that the dataset holds and draws from."""


def trace(dataset: Any, keys: Sequence[int]) -> Trace:
    rows = started(dataset)
    for i in keys:  # Lets lazy set-up and caches settle.
        rows[i]
    generators = [(each, Generators(each).snapshot()) for each in held_by(dataset)]

    digests: defaultdict[str, Any] = defaultdict(hashlib.sha256)
    changes: Counter[str] = Counter()
    for i in list(keys) * -(-ROUNDS // len(keys)):
        once, twice = labelled(rows[i]), labelled(rows[i])
        for label in once.keys() & twice.keys():
            pair = _pickled(once[label]), _pickled(twice[label])
            digests[label].update(b"".join(pair))
            changes[label] += pair[0] != pair[1] and bool(difference(once[label], twice[label]))
    return Trace(
        {label: digests[label].digest() for label in changes if changes[label] >= EVIDENCE},
        {
            (type(g).__name__, now)
            for g, before in generators
            if (now := Generators(g).snapshot()) != before
        },
    )


def repetition(a: Trace, b: Trace) -> str | None:
    """Describe the randomness that two workers share.

    Values show a generator wherever it is kept. States show one that is seldom decisive, or whose
    draws are mixed with those of a sound one.
    """
    if cells := sorted(a.random_cells.items() & b.random_cells.items()):
        return f"two workers drew the same random values for {cells[0][0]}"
    if generators := sorted(a.generators & b.generators):
        return f"two workers drew the same numbers from their copies of its {generators[0][0]}"
    return None


def _pickled(cell: Any) -> bytes:
    try:
        return pickle.dumps(cell)
    except Exception:
        return b""
