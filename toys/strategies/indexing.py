"""``indices``."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from toys.strategies.arguments import Count, count_of

MOST_DRAWN_FLAGS = 64


def indices(length: Count) -> st.SearchStrategy[Any]:
    """Ways to choose among ``length`` rows: lists, arrays, slices and masks.

    Positions may be negative, repeat, or be none at all. Each example suits :func:`toys.subset`,
    and ``np.arange(length)[example]`` gives the rows that it chooses.

    :param length: the number of rows, or a strategy for it.

    >>> from hypothesis import find
    >>> find(toys.strategies.indices(3), lambda i: np.arange(3)[i].tolist() == [2, 2])
    [...]
    """
    return _indices(length)


@st.composite
def _indices(draw: st.DrawFn, length: Count) -> Any:
    n = count_of(draw, length, "length")
    kind = draw(st.sampled_from(["list", "slice", "array", "mask"]))
    if kind == "slice":
        end = st.none() | st.integers(-n - 2, n + 2)
        step = st.sampled_from([None, 1, -1, 2, -2, 3, n + 1, -n - 1])
        return slice(draw(end), draw(end), draw(step))
    if kind == "mask":
        count = min(n, MOST_DRAWN_FLAGS)
        flags = draw(st.lists(st.booleans(), min_size=count, max_size=count))
        mask = np.resize(np.array(flags, bool), n)
        return mask if draw(st.booleans()) else mask.tolist()
    positions = draw(st.lists(st.integers(-n, n - 1))) if n else []
    if kind == "list":
        return positions
    low, high = min(positions, default=0), max(positions, default=0)
    limits = [np.iinfo(name) for name in ("int64", "int32", "int8", "uint8", "uint64")]
    fitting = [each.dtype for each in limits if each.min <= low and high <= each.max]
    return np.array(positions, draw(st.sampled_from(fitting)))
