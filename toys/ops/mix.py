"""``mix``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.checks import at_least
from toys.core.computed import Mixture
from toys.core.hints import after_row_change
from toys.core.limits import MOST_SHUFFLED_ROWS, check_length
from toys.core.randomness import as_seed, generator_for
from toys.core.selections import Index, Selection
from toys.node import Node, derived
from toys.ops.align import lined_up
from toys.ops.concat import concatenate
from toys.ops.flow import flow_of
from toys.ops.interleave import Interleaved
from toys.ops.stream import as_flow
from toys.ops.subset import by_windows, take
from toys.sources.adapt import adapt_all


def mix(
    *datasets: Any, weights: Sequence[float] | None = None, length: int | None = None, seed: int = 0
) -> Node:
    """The datasets' rows, randomly interleaved.

    By default that is every row once, each dataset's in their order. With ``weights``, the datasets
    give those shares of ``length`` rows, drawn at random; a dataset's rows are reused only once all
    of them have been used. By default the mix is just long enough to hold every row.

    If any is a :func:`stream`, the result is one, and the shares are odds for each row.

    :param datasets: datasets or streams.
    :param weights: each one's share of the rows.
    :param length: how many rows the mix has.
    :param seed: decides the order.

    >>> sorted(toys.mix("ab", "XYZ", weights=[2, 1], length=6))[2:]
    ['a', 'a', 'b', 'b']
    """
    length = None if length is None else at_least(0, length, "length")
    check_length(length or 0)
    if any(map(flow_of, datasets)):
        flows, ones = list(map(as_flow, datasets)), np.ones(len(datasets), np.intp)
        odds = None if weights is None and length is None else _weights(weights, ones)
        head = mix(*[flow.head() for flow in flows])
        return Interleaved(head, flows, odds, length, as_seed(seed))  # type: ignore[return-value]
    parts = lined_up(adapt_all(datasets, "mix"))
    rng = generator_for("mix", as_seed(seed))
    sizes = np.array([part.length for part in parts])
    as_they_are = weights is None and length in (None, sizes.sum())
    shares = sizes if as_they_are else _weights(weights, sizes)
    if length is None and not as_they_are:
        exact = shares * (sizes[shares > 0] / shares[shares > 0]).max()
        counts = np.where(shares > 0, np.maximum(exact.round(), sizes), 0)
    else:
        counts = sizes if as_they_are else apportion(length or 0, shares)
    total = int(counts.sum())
    check_length(total)
    counts = counts.astype(np.intp)
    rows: Selection
    if total <= MOST_SHUFFLED_ROWS:
        rows = _listed(sizes, counts, not as_they_are, rng)
    else:
        key = int(rng.integers(2**63))
        rows = Mixture(range(total), sizes.tolist(), counts.tolist(), not as_they_are, key)
    whole = concatenate(parts, "mix")
    hints = after_row_change(whole.hints, "mix")
    rows = rows if as_they_are else by_windows(whole, rows, rng)
    node = take(whole, rows, distinct=bool((counts <= sizes).all()), sample=True)
    return derived("mix", node, hints, *parts)


def _weights(weights: Sequence[float] | None, sizes: Index) -> NDArray[Any]:
    shares = sizes if weights is None else np.asarray(weights, float)
    if shares.shape != sizes.shape:
        raise ValueError(f"mix needs one weight for each of its {len(sizes)} datasets: {weights}.")
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.sum() > 0):
        raise ValueError(
            f"weights must be finite, at least 0 and not all 0, not {shares.tolist()}."
        )
    for k in np.flatnonzero((shares > 0) & (sizes == 0)):
        raise ValueError(f"dataset {k} is empty but has weight {shares[k]}. Give it weight 0.")
    return shares


def _listed(sizes: Index, counts: Index, is_drawn: bool, rng: np.random.Generator) -> Index:
    drawn = [
        start + (_cycled(size, count, rng) if is_drawn else np.arange(size))
        for start, size, count in zip(np.cumsum(sizes) - sizes, sizes, counts, strict=True)
    ]
    owners = rng.permutation(np.repeat(np.arange(len(sizes)), counts))
    rows = np.empty(len(owners), np.intp)
    rows[owners.argsort(kind="stable")] = np.concatenate(drawn)
    return rows


def _cycled(size: int, count: int, rng: np.random.Generator) -> Index:
    """``count`` of ``size`` rows, in passes that each have their own order."""
    if count <= size:
        return rng.choice(size, count, replace=False) if count else np.empty(0, np.intp)
    passes = np.tile(np.arange(size), (-(-count // size), 1))
    return rng.permuted(passes, axis=1).reshape(-1)[:count]


def apportion(total: int, shares: NDArray[Any]) -> Index:
    """Whole numbers in these proportions that add up to ``total``, by largest remainder."""
    exact = shares / shares.sum() * total
    counts: Index = np.floor(exact).astype(np.intp)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts
