"""``map`` and ``augment``: the user's function of each row, or of one cell in each."""

import builtins
import operator
from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import repeat
from typing import Any, NoReturn

import numpy as np

from toys.blocks import Block, Dense, Objects, Table, join
from toys.blocks.infer import list_as_array
from toys.collate.by_column import ByPart
from toys.core.align import is_found_by, lined_up_row, locate, ordered_as
from toys.core.checks import at_least
from toys.core.errors import abridged
from toys.core.hints import without_row_collator
from toys.core.request import Request
from toys.core.schema import Key, Meaning, Schema, as_key, cells_of, record, schema_of
from toys.core.trees import copied
from toys.node import Columns, Convert, Deferred, Node, Reader, derived
from toys.node.reader import deferred_in
from toys.ops.conflicts import check_made_from
from toys.ops.flow import also_on_streams
from toys.ops.function import HOLDING_OUT, Function, as_row, as_rows, check_function
from toys.ops.spread import over_columns
from toys.ops.transforming import (
    after_transform,
    changes_first_column_only,
    check_takes_tensors,
    is_image_and_label,
)
from toys.sources import adapt
from toys.vision.recipes import Recipes

SCAN_BATCH = 256


@also_on_streams()
def map(
    ds: Any,
    fn: Callable[..., Any],
    *,
    column: Key | tuple[Key, ...] | None = None,
    batched: bool = False,
    batch_size: int | None = None,
) -> Node:
    """``fn(row)`` of each row, or with ``column`` the rows with ``fn(cell)`` in that column.

    A tuple or mapping that ``fn`` returns for a row makes several columns. A list or array makes
    one, unless the row was itself a list or array. As one column, a list of numbers reads back as
    an array.

    :param ds: a dataset or a stream.
    :param fn: the function, which runs on each read.
    :param column: a name or a position. For a tuple of them, ``fn`` gets and returns a cell of
        each.
    :param batched: whether ``fn`` gets and returns arrays with a leading batch axis.
    :param batch_size: limits those batches, which are the loader's, or else have 256 rows.

    >>> ds = toys.columns(text=["a b", "c"], stars=[4, 2])
    >>> toys.map(ds, str.split, column="text")[0]
    {'text': ['a', 'b'], 'stars': 4}
    """
    if batch_size is not None and not batched:
        raise ValueError("batch_size only applies to a batched function. Pass batched=True too.")
    most = None if batch_size is None else at_least(1, batch_size, "batch_size")
    return _mapped("map", ds, fn, column, batched=batched, most=most)


@also_on_streams()
def augment(
    ds: Any,
    fn: Callable[..., Any],
    *,
    column: Key | tuple[Key, ...] | None = None,
    held_out: Callable[[Any], Any] | None = None,
) -> Node:
    """A random :func:`map`: ``fn(row_or_cell)``, such as one of torchvision's transforms.

    If ``fn`` names a second parameter, it gets a NumPy generator there. Under
    ``batches(seed=...)`` that generator depends only on the seed, the epoch and the row's
    place in the epoch. Otherwise each read seeds it from torch's global generator.

    :param ds: a dataset or a stream.
    :param fn: the function.
    :param column: as in :func:`map`. After several cells, the generator comes last.
    :param held_out: takes the place of ``fn`` for rows that toys holds out, for validation or as a
        test fold. Without it, those are left as they are.

    >>> noisy = toys.augment([0.0, 0.0], lambda x, rng: x + rng.normal())
    >>> list(toys.batches(noisy, seed=0)) == list(toys.batches(noisy, seed=0))
    True
    """
    if held_out is not None:
        check_function("held_out", None, held_out)
    return _mapped("augment", ds, fn, column, random=True, held_out=held_out)


def _mapped(operation: str, ds: Any, fn: Any, column: Any, **how: Any) -> Node:
    check_function(operation, ds, fn)
    if isinstance(column, tuple | list):
        return _mapped_together(operation, adapt(ds), fn, list(builtins.map(as_key, column)), how)
    source, key = adapt(ds), None if column is None else as_key(column)
    source.schema.check_unambiguous(key)
    if hasattr(fn, "on_block") and operation == "map":  # toys' transforms take cells, by the block.
        how, key = {}, _only_column(source, fn) if key is None else key
    function, schema, hints = Function(fn, **how), source.schema, source.hints
    label = f"{operation}({function.name}{'' if key is None else f', column={key!r}'})"
    if key is None and changes_first_column_only(function, source):
        key = 0
    node: Node
    if key is not None and schema.known:  # The other columns are then gathered as before.
        columns, j = [source.column(k) for k in range(schema.width)], schema.position(key)
        columns[j] = _of_cells(columns[j], function)
        node = Columns(schema.pick(range(schema.width)), columns, source.length)
    else:
        node = Map(source, function, key)
    if isinstance(hints.get("collate_fn"), ByPart):
        hints = without_row_collator(hints, operation)
    return derived(label, node, hints, source)


def _mapped_together(operation: str, source: Node, fn: Any, keys: list[Key], how: Any) -> Node:
    schema = source.schema
    schema.check_unambiguous(*keys)
    own = range(len(keys)) if schema.known else keys
    how |= {"held_out": over_columns(how["held_out"], own)} if how.get("held_out") else {}
    function = Function(over_columns(fn, own, random=operation == "augment"), **how)
    function.name = getattr(fn, "__name__", type(fn).__name__)
    node: Node = Map(source, function)
    if schema.known:  # The other columns are then gathered as before.
        columns = list(builtins.map(source.column, range(schema.width)))
        positions = list(builtins.map(schema.position, keys))
        given = Columns(record((None,) * len(keys)), [columns[j] for j in positions], source.length)
        results = Map(given, function)
        for k, j in enumerate(positions):
            columns[j] = Convert(results, operator.itemgetter(k))
        node = Columns(schema.pick(range(schema.width)), columns, source.length)
    return derived(
        f"{operation}({function.name}, column={tuple(keys)})", node, source.hints, source
    )


def _of_cells(cells: Node, function: Function) -> Node:
    if not (cells.decodes and function.is_torchvisions):
        return Map(cells, function, of_cells=True)
    if not cells.may_draw:  # No code of the user's has changed what was decoded.
        check_takes_tensors(function)
    # Right above its files, a resize decodes them alike in every batch.
    return cells.beneath(lambda leaf: Map(leaf, function, of_cells=True).replace(draw=(object(),)))


def _only_column(source: Node, transform: Any) -> Key | None:
    schema = source.schema
    if schema.container in (None, object, np.ndarray):
        return None
    if schema.width != 1:
        name = type(transform).__name__
        raise TypeError(f"{name} takes one cell, but the rows have {schema.width}. Pass column=.")
    return 0


def _meaning(source: Node, function: Function, key: Key | None, of_cells: bool) -> Meaning:
    """What is still known once a function has been applied."""
    own = source.schema.meaning.without_dtype
    transform = function.fn if hasattr(function.fn, "on_block") else None
    features, made_from, classes = (
        getattr(transform, name, ()) for name in ("features", "made_from", "classes")
    )
    if of_cells and features and own.features and features != own.features:
        raise ValueError(
            f"{function.name} was fitted on the features {abridged(features)}, but this column "
            f"has {abridged(own.features)}. Give both frames one order of columns."
        )
    if key in (None, 0):
        check_made_from(Meaning(features=features, made_from=made_from), own)
    if classes:
        inputs, is_target = Meaning() if of_cells else own.of_inputs, key in (None, -1, 1)
        return inputs._replace(classes=classes) if is_target else own
    first = own if of_cells else source.schema.own_meanings[0]
    return own if key == 0 else first.of_inputs


class Lazy:
    """A cell that is only computed if ``select`` chooses it."""

    def __init__(self, compute: Callable[[Any], Any], cell: Any) -> None:
        self.compute, self.cell = compute, cell

    @cached_property
    def value(self) -> Any:
        return self.compute(self.cell)

    @staticmethod
    def value_of(cell: Any) -> Any:
        return cell.value if type(cell) is Lazy else cell


class Map(Node):
    """The function of each value of the source, or of the cell at ``key`` in each."""

    runs_code = True
    is_lazy = False
    """Whether the results at ``key`` are left as :class:`Lazy` cells."""

    def __init__(
        self, source: Node, function: Function, key: Key | None = None, *, of_cells: bool = False
    ) -> None:
        super().__init__(
            source.length, Schema(meaning=_meaning(source, function, key, of_cells)), source
        )
        self.source, self.function, self.key, self.of_cells = source, function, key, of_cells
        self.code = None if hasattr(function.fn, "on_block") and not function.random else function
        self.augmented |= function.random
        self.takes_generators |= function.with_generator is not None
        if function.batched:
            self.batch_size = function.most or SCAN_BATCH

    def row(self, i: int) -> Any:
        if self.function.batched or (self.decodes and self.function.is_torchvisions):
            return super().row(i)
        row = self.source.row(i)
        (value,) = self.source.schema.showing_names([copied(row) if self.key is None else row])
        return self._apply(self.function.for_row(), value, i)

    def reader(self) -> Reader:
        source, function = self.source.reader(), self.function
        schema, apply = self.source.schema, self._apply
        is_cells = self.of_cells or (schema.container is object and self.key is None)
        on_block = (
            getattr(function.fn, "on_block", None) if is_cells and not function.random else None
        )

        recipes = Recipes()

        def gather(request: Request) -> Block:
            rows = request.rows
            if not len(rows):
                return Objects([])
            if function.batched and request.results:
                whole = cache(lambda: list(self._in_batches(source(request), request)))
                reads = request.once(self.code_key, repeat(lambda k: whole()[k]))
                return Objects(list(builtins.map(operator.call, reads, range(len(rows)))))
            if function.batched:
                return self._in_batches(source(request), request)
            block = source.gather(request)
            if function.is_torchvisions and (staged := self._staged(block, request, recipes)):
                return staged
            # Code that has yet to run must do so in turn with that of the other columns.
            if on_block and not deferred_in(block):
                if cells := function.on_batch(on_block, block, rows):
                    return cells if self.of_cells else as_rows(cells, schema)
            values = schema.showing_names(block.own_values() if self.key is None else block)
            functions = function.for_rows(request)
            functions = request.once(self.code_key, functions) if self.code else functions
            return Deferred(builtins.map(apply, functions, values, rows.tolist()), len(rows))

        return Reader(gather)

    def _staged(self, block: Block, request: Request, recipes: Recipes) -> Block | None:
        """A block whose images will be transformed together, if they are in a known place."""
        function, key = self.function, self.key
        if request.results:  # Each row's result has to be remembered.
            return None

        def fail(error: Exception, place: int) -> NoReturn:
            function.fail(error, request.rows[place])

        if self.of_cells or (key is None and isinstance(block, Dense) and block.schema.shape):
            return after_transform(block, function.for_row(), recipes, fail)
        if type(block) is Table and not self.is_lazy and is_image_and_label(block, function, key):
            images = after_transform(block.parts[0], function.for_row(), recipes, fail)
            return block.like([images, block.parts[1]], block.length)
        return None

    def _apply(self, fn: Callable[[Any], Any], value: Any, i: int) -> Any:
        if self.key is not None:
            change = partial(self._of_cell, fn, i)
            return self._replaced(value, partial(Lazy, change) if self.is_lazy else change)
        try:
            result = fn(value)
        except Exception as error:
            if self.function.is_torchvisions and isinstance(value, tuple | dict):
                error.add_note("The transform got a whole row. For the image alone, pass column=.")
            self.function.fail(error, i)
        if self.of_cells:
            return list_as_array(result) if type(result) is list else result
        return as_row(result, value)

    def _of_cell(self, fn: Callable[[Any], Any], i: int, cell: Any) -> Any:
        own = copied(cell.value if type(cell) is Lazy else cell)
        try:
            result = fn(own)
        except Exception as error:
            self.function.fail(error, i)
        return list_as_array(result) if type(result) is list else result

    def _in_batches(self, block: Block, request: Request) -> Block:
        rows, size = request.rows, self.batch_size
        if len(rows) <= size or not (request.is_scan or self.function.most):
            return self._batched(block, rows)
        places = np.arange(len(rows))
        parts = [places[a : a + size] for a in range(0, len(rows), size)]
        return join([self._batched(block.take(part), rows[part]) for part in parts])

    def _batched(self, block: Block, index: Any) -> Block:
        if self.key is None:
            return (self.function.on_cells if self.of_cells else self.function.on_rows)(
                block, index
            )
        rows = list(block)
        cells = [cells_of(row)[locate(self.key, schema_of(row), self.source)] for row in rows]
        results = iter(self.function.on_cells(Objects(cells), index))
        return Objects([self._replaced(row, lambda _: next(results)) for row in rows])

    def _replaced(self, row: Any, change: Callable[[Any], Any]) -> Any:
        """A row with the cell at ``key`` changed."""
        key: Any = self.key
        if is_found_by(row, key):
            twin: Any = row.copy() if type(row) is dict else list(row)
            twin[key] = change(row[key])
            return twin if type(row) is dict else tuple(twin)
        if hasattr(row, "_fields"):  # The result is a tuple, which later reads take as it is.
            row = lined_up_row(row, self.source.describe())
        schema = schema_of(row)
        cells, j = list(schema.cells(row)), locate(key, schema, self.source)
        cells[j] = change(cells[j])
        return schema.pick(range(schema.width)).pack_named(cells)


def without_augment(node: Node) -> Node:
    """The same dataset, as it is read when it is held out."""
    return HeldOut(node).replace(hints=node.hints, lineage=node.lineage) if node.runs_code else node


class HeldOut(Node):
    """Switches ``augment`` off while its source is read, also behind the user's own classes."""

    def __init__(self, source: Node) -> None:
        super().__init__(source.length, source.schema, source)
        self.source, self.augmented = source, False

    def first_schema(self) -> Schema:
        return ordered_as(super().first_schema(), self.source)

    def column(self, position: Any) -> Node:
        return without_augment(self.source.column(position))

    def beneath(self, operation: Callable[[Node], Node]) -> Node:
        return without_augment(self.source.beneath(operation))

    def row(self, i: int) -> Any:
        return _holding_out(self.source.row, i)

    def reader(self) -> Reader:
        return Reader(partial(_holding_out, self.source.reader()))


def _holding_out(read: Any, what: Any) -> Any:
    token = HOLDING_OUT.set(True)
    try:
        return read(what)
    finally:
        HOLDING_OUT.reset(token)
