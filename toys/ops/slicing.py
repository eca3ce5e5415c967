"""``subset``: chosen rows of a dataset, or a slice of a stream."""

from collections.abc import Iterator
from typing import Any

from toys.core.checks import at_least
from toys.core.cursor import Cursor
from toys.core.selections import as_selection
from toys.node import Node
from toys.ops.flow import Choosing, Chunk, Flow, flow_of
from toys.ops.shares import shares_of
from toys.ops.subset import take, taken
from toys.sources import adapt


def subset(ds: Any, indices: Any) -> Node:
    """The rows at ``indices``: integers, a slice or a boolean mask. A stream takes only a slice.

    On a view, ``ds[indices]`` is the same.

    :param ds: a dataset or a stream.
    :param indices: negative ones count from the end.

    >>> list(toys.subset(["a", "b", "c"], [2, 0, -1]))
    ['c', 'a', 'c']
    """
    if flow := flow_of(ds):
        return sliced(flow, indices)  # type: ignore[return-value]
    source = adapt(ds)
    return taken(source, as_selection(indices, source.length))


def sliced(flow: Flow, rows: Any) -> Flow:
    if not isinstance(rows, slice) or rows.step not in (None, 1):
        raise TypeError(
            "a stream can only be read forwards, so it takes only a slice such as [:n]. "
            "Store its rows with toys.save."
        )
    start = at_least(0, rows.start or 0, "the start of a stream's slice")
    stop = None if rows.stop is None else at_least(0, rows.stop, "the end of a stream's slice")
    return Slice(flow, start, stop)


class Slice(Choosing):
    """The same rows in every epoch, also of a shuffled stream, so that they can be held out.

    Each reader reads from the start, and they take turns at the rows.
    """

    def __init__(self, source: Flow, start: int, stop: int | None) -> None:
        label = f"{source.label}[{start or ''}:{'' if stop is None else stop}]"
        super().__init__(label, taken(source.head(), range(0)), source)
        self.source, self.start, self.stop = source, start, stop

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        (share,), (row, position) = shares_of(cursor, 1), cursor.position or (0, None)
        if self.stop is not None and self.stop <= self.start:
            return
        for chunk in self.source.chunks(Cursor(position=position, outer=cursor.shared)):
            end = None if self.stop is None else self.stop - row
            kept = range(chunk.node.length)[max(self.start - row, 0) : end]
            if len(own := share.among(row + kept.start - self.start, len(kept))):
                node = take(take(chunk.node, kept), own)
                yield Chunk(node, chunk.place_of(kept.start), (row, chunk.position_of(0)))
            row += chunk.node.length
            if self.stop is not None and row >= self.stop:
                return
