"""What a node compiles to, and how the user's code is made to run row after row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

from toys.blocks import Block, Objects, Table
from toys.core.errors import note_row
from toys.core.request import Request
from toys.core.selections import Index
from toys.core.trees import copied
from toys.core.words import draw_rows


class Reader(NamedTuple):
    """Call it with a request to get a block that is the caller's to change."""

    gather: Callable[[Request], Block]
    """The block for a request. The user's code has not run yet: see :class:`Deferred`."""
    stack: Callable[[Index], Any] | None = None
    """For an array of numbers, the same block as a tensor. Making no block saves a third of the
    time of a small batch."""
    columns: Sequence[Reader] = ()
    """Where the block is a table, the reader of each column, for the rows that ``move`` gives."""
    move: Callable[[Index], Index] | None = None

    def through(self, move: Callable[[Index], Index]) -> Reader:
        """The reader that asks this one for the rows ``move(rows)``."""
        gather, stack, columns, inner = self
        return Reader(
            lambda request: gather(
                Request(move(request.rows), request.generators, request.is_scan, request.results)
            ),
            stack and (lambda rows: stack(move(rows))),
            columns,
            (lambda rows: inner(move(rows))) if inner else move,
        )

    def remembering(self) -> Reader:
        """The reader for columns that share some code, which must run once for each row."""
        return Reader(lambda request: self.gather(request.remembering()))

    def __call__(self, request: Request, *, keeping: bool = False) -> Block:
        """With ``keeping``, values are copied as they come, in case code refills one buffer."""
        block = self.gather(request)
        if (block.parts or isinstance(block, Deferred)) and (waiting := deferred_in(block)):
            block = _run(waiting, block, request.rows, keeping)
        block.rows = request.rows
        return block


class Deferred(Objects):
    """Values that come from an iterator, which nobody has started yet.

    Random transforms must draw their numbers in the same order as under a stock DataLoader: row
    after row, never column after column. So an operation only chains its work onto the iterator
    below it, and the outermost reader advances all of them in turn.
    """

    def __init__(self, values: Iterable[Any], length: int) -> None:
        self.data, self.length, self.loose = values, length, ""  # type: ignore[assignment]

    @property
    def nbytes(self) -> int:
        # Computed rows may be slow, or larger than they look, so a scan should take few at a time.
        return max(super().nbytes, self.length * 2**13)


class Staged(Deferred):
    """Values of which only a first step, such as drawing numbers, has to be taken in turn.

    If no operation chains its work onto them, the outermost reader advances :meth:`steps` in their
    place, and has the rest done for all the rows together.
    """

    ranges: tuple[int, ...] | None = None
    """If each step only draws a number below each of these from torch, one call can draw all."""

    def steps(self) -> Iterator[Any]:
        raise NotImplementedError

    def finished(self, steps: Any) -> Block:
        raise NotImplementedError


def deferred_in(block: Block) -> list[Deferred]:
    if isinstance(block, Deferred):
        return [] if type(block.data) is list else [block]
    return [
        each
        for part in block.parts
        if part.parts or isinstance(part, Deferred)
        for each in deferred_in(part)
    ]


def _run(waiting: list[Deferred], block: Block, rows: Index, keeping: bool) -> Block:
    count = len(waiting)
    if count == 1 and isinstance(only := waiting[0], Staged) and only.ranges is not None:
        return _replaced(block, only, only.finished(draw_rows(only.ranges, only.length)))
    iterators = [each.steps() if isinstance(each, Staged) else iter(each) for each in waiting]
    iterators = [map(copied, each) for each in iterators] if keeping else iterators
    values: list[Any] = []
    try:
        in_turn = islice(map(next, cycle(iterators)), count * len(rows))
        values.extend(in_turn if count > 1 else iterators[0])
    except Exception as error:
        place, failed = divmod(len(values), count)
        note_row(error, rows[place])
        for j, column in enumerate(block.parts if type(block) is Table else ()):
            if waiting[failed] in deferred_in(column):
                error.add_note(f"in {block.schema.label(j)}")
        raise
    for k, each in enumerate(waiting):
        if isinstance(each, Staged):
            block = _replaced(block, each, each.finished(values[k::count]))
        else:
            each.data = values[k::count]
    return block


def _replaced(block: Block, old: Block, new: Block) -> Block:
    if block.parts:
        block.parts = [_replaced(part, old, new) for part in block.parts]
    return new if block is old else block


def rows_in(block: Block) -> Iterator[Any]:
    """The rows of a block that was gathered. Each one's code runs only as it is taken."""
    return _rows_by_column(block) if type(block) is Table and deferred_in(block) else iter(block)


def _rows_by_column(table: Table) -> Iterator[Any]:
    def cells(j: int) -> Iterator[Any]:
        try:
            yield from table.parts[j]
        except Exception as error:
            error.add_note(f"in {table.schema.label(j)}")
            raise

    rows = zip(*map(cells, range(len(table.parts))), strict=True)
    return rows if table.schema.container is tuple else map(table.schema.pack, rows)
