"""What the samplers that group rows by length share."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from toys.core.selections import Index, narrowed, runs
from toys.samplers.epochs import EpochSampler
from toys.samplers.plotting import plot_batches

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Narrow = NDArray[Any]
"""Natural numbers in the smallest dtype that holds them, in which arithmetic may overflow."""

CHUNK_ROWS = 2**15


class LengthSampler(EpochSampler):
    """A ``batch_sampler`` that puts rows of like length together, each row once an epoch.

    Drawing the first batch of an epoch advances ``epoch``.

    :param lengths: one integer, or one tuple of them, for each row, as from :func:`toys.lengths`.
    :param shuffle: whether each epoch draws other batches, in a random order.
    :param seed: with the epoch, decides what ``shuffle`` draws.

    >>> sampler = toys.samplers.SortedBucketSampler([2, 8, 2, 4], 2)
    >>> list(sampler), sampler.padding()
    ([[1, 3], [0, 2]], 0.2)
    """

    def __init__(self, lengths: Any, shuffle: bool, seed: int) -> None:
        self._lengths = as_lengths("lengths", lengths)
        super().__init__(shuffle, seed)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_lengths" not in state:  # From 0.1.0.
            self._lengths = narrowed(state["lengths"])

    @cached_property
    def lengths(self) -> Index:
        """The length, or the lengths, of each row."""
        return self._lengths.astype(np.intp)

    def _group(self, rng: np.random.Generator | None) -> tuple[Narrow, Narrow]:
        """Draw all row numbers, batch after batch, and the size of each batch."""
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        """The further lines of :meth:`stats`."""
        raise NotImplementedError

    def _deal(self, rng: np.random.Generator, sizes: Narrow) -> Narrow:
        """Draw the order of the batches."""
        return rng.permutation(len(sizes)).astype(np.min_scalar_type(len(sizes)))

    def arrange(self, rng: np.random.Generator | None) -> tuple[Index, Index]:
        """One epoch: all row numbers in batch order, and the ``len(self) + 1`` batch boundaries.

        It is shuffled by ``rng``, if there is one. The sampler does not change.
        """
        rows, sizes = self._group(rng)
        if rng is not None and len(rows):
            starts, dealt = narrowed(_offsets(sizes)), self._deal(rng, sizes)
            starts, sizes = starts[dealt], sizes[dealt]
            del dealt
            rows = _gathered(rows, starts, sizes)
            del starts
        rows = rows.astype(np.intp)
        return rows, _offsets(sizes)

    def stats(self) -> str:
        """Describe the buckets, for printing."""
        lines = [f"sample_num={len(self._lengths)}, batch_num={len(self)}"]
        lines += [f"{name}={value}" for name, value in self._settings().items()]
        return "\n  ".join([f"{type(self).__name__}:", *lines])

    def padding(self) -> float:
        """The share of the next epoch's cells that are padding."""
        rows, offsets = self._upcoming()
        longest = np.maximum.reduceat(self.lengths[rows], offsets[:-1])
        cells = int((np.diff(offsets) @ longest).sum())
        return (cells - int(self.lengths.sum())) / cells if cells else 0.0

    def plot(self) -> "Figure":  # noqa: UP037
        """Draw the lengths and the padding of the next epoch's batches. Needs matplotlib."""
        rows, offsets = self._upcoming()
        title = f"{type(self).__name__}: {len(self):,} batches, {self.padding():.1%} padding"
        return plot_batches(by_column(self.lengths)[rows], offsets, title)


def as_lengths(name: str, values: Any) -> Narrow:
    """Copy one integer, or one tuple of integers, for each row."""
    wanted = f"{name} must be a sequence of integers, or of equally long tuples of integers"
    try:
        array = np.asarray(list(values) if isinstance(values, Iterator) else values)
    except ValueError:
        raise ValueError(f"{wanted}. toys.lengths(ds, column) measures sequences.") from None
    if array.ndim not in (1, 2) or (len(array) and not (array.size and array.dtype.kind in "iu")):
        raise TypeError(
            f"{wanted}, not {array.dtype.name} of shape {array.shape}. "
            "toys.lengths(ds, column) measures sequences."
        )
    if array.min(initial=0) < 0:
        raise ValueError(f"{name} cannot be negative, but one is {array.min()}.")
    return array.astype(np.min_scalar_type(int(array.max(initial=0))))


def _offsets(sizes: Narrow) -> Index:
    """As ``offsets_of``, which would make a wide copy of the sizes first."""
    offsets = np.zeros(len(sizes) + 1, np.intp)
    offsets[1:] = sizes
    return offsets.cumsum(out=offsets)


def _gathered(rows: Narrow, starts: Narrow, sizes: Narrow) -> Narrow:
    """These runs of rows, end to end. Their places are only listed for a few at a time."""
    result, done = np.empty_like(rows), 0
    step = max(CHUNK_ROWS * len(sizes) // len(rows), 1)
    for k in range(0, len(sizes), step):
        places = runs(starts[k : k + step].astype(np.intp), sizes[k : k + step].astype(np.intp))
        result[done : done + len(places)] = rows.take(places)
        done += len(places)
    return result


def by_column(lengths: Narrow) -> Narrow:
    """Lengths of shape ``(rows, columns)``."""
    return lengths if lengths.ndim == 2 else lengths[:, None]


def batch_sizes(count: int, size: int) -> Narrow:
    """Full batches for ``count`` rows, then a short one for the rest."""
    size = max(min(size, count), 1)
    sizes = np.full(-(-count // size), size, np.min_scalar_type(size))
    sizes[count // size :] = count % size
    return sizes


def shuffled_within(rows: Narrow, bounds: Index, rng: np.random.Generator | None) -> Narrow:
    """A copy of ``rows``, shuffled between each two ``bounds``."""
    rows = rows.copy()
    if rng is not None:
        for start, end in pairwise(bounds.tolist()):
            # NumPy shuffles wide numbers faster.
            rows[start:end] = rows[start:end].take(rng.permutation(end - start))
    return rows
