"""``flat_map``, which keeps its rows as ``cache`` does."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from toys.blocks import Block
from toys.blocks.infer import list_as_array
from toys.core.hints import after_row_change
from toys.core.limits import check_listable
from toys.core.origins import to_keep
from toys.core.schema import Key, Schema
from toys.core.trees import copied
from toys.node import Columns, Node, derived, scan
from toys.ops.flow import EachChunk, flow_of
from toys.ops.function import Function, as_row, check_function
from toys.ops.select import cells_at, chosen_cells
from toys.ops.subset import take
from toys.sources import adapt
from toys.store.chance import Chance
from toys.store.encode import of_values, with_meanings
from toys.store.memory import MemoryWriter


def flat_map(
    ds: Any,
    fn: Callable[[Any], Iterable[Any]],
    *,
    column: Key | None = None,
    seed: int | None = None,
) -> Node:
    """All the rows that ``fn(row)`` yields for each row: many, one or none.

    It is evaluated at once, into memory. A split keeps the pieces of one row together.

    :param ds: a dataset or a stream.
    :param fn: a function that yields rows, or returns a list of them.
    :param column: has ``fn`` get and yield cells of this column, beside which the others repeat.
    :param seed: freezes one draw of a random function, which is otherwise refused on a dataset.

    >>> ds = toys.columns(text=["a fine film", ""], stars=[4, 1])
    >>> list(toys.flat_map(ds, str.split, column="text"))[1:]
    [{'text': 'fine', 'stars': 4}, {'text': 'film', 'stars': 4}]
    """
    check_function("flat_map", ds, fn)
    function = Function(fn)
    if flow := flow_of(ds):
        if seed is not None:
            raise ValueError("a stream runs fn anew in each pass. Pass seed= to toys.batches.")
        step = partial(_flat_mapped, function, column, Chance("flat_map", None, None))
        pieces = EachChunk(flow, "flat_map", step, False, True)
        pieces.reuse = pieces.reuse or "flat_map"
        return pieces  # type: ignore[return-value]
    source = adapt(ds)
    check_listable(source.length, "flat_map")
    read = source if column is None else chosen_cells(source, column)
    return _flat_mapped(function, column, Chance.of(read, "flat_map", seed, function), source)


def _flat_mapped(function: Function, column: Key | None, chance: Chance, source: Node) -> Node:
    read = source if column is None else chosen_cells(source, column)
    writer, blocks = MemoryWriter(), scan(read, "flat_map")
    counts: list[int] = []
    schema = Schema(meaning=read.schema.own_meanings[0].of_inputs)
    results = (list(_pieces(function, block, read, column is None)) for block in blocks)
    for turn in count():
        if (each := chance.run(turn, next, results, None)) is None:
            break
        counts += map(len, each)
        values = of_values([piece for own in each for piece in own], rows=column is None)
        writer.append(with_meanings(values, schema))
    owners = np.arange(source.length).repeat(counts)
    node = writer.node().rooted(to_keep(take(read, owners).origin(), len(owners)))
    if column is not None and (source.length or source.schema.known):
        schema = source.describe()
        cells = [take(cells_at(source, j), owners) for j in range(schema.width)]
        cells[schema.position(column)] = node
        node = Columns(schema.pick(range(schema.width)), cells, node.length)
    hints = after_row_change(source.hints, "flat_map")
    return derived(f"flat_map({function.name})", node, hints, source)


def _pieces(function: Function, block: Block, source: Node, are_rows: bool) -> Iterator[list[Any]]:
    for value, i in zip(source.schema.showing_names(block.own_values()), block.rows, strict=True):
        try:
            result = function.fn(value)
            if isinstance(result, str | bytes | Mapping) or not isinstance(result, Iterable):
                raise TypeError(
                    f"flat_map needs any number of values, but got one {type(result).__name__}. "
                    "Yield them, or return a list, which may be empty."
                )
            # A generator may fill one buffer again and again.
            pieces = result if type(result) is list else list(map(copied, result))
        except Exception as error:
            function.fail(error, i)
        yield [as_row(each, value) if are_rows else list_as_array(each) for each in pieces]
