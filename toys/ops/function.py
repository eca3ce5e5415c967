"""The user's function, applied to single values or to whole blocks."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from inspect import Parameter
from itertools import repeat
from typing import Any, NoReturn

import numpy as np
import torch

from toys.blocks import Block, Dense, Objects, Table, block_of, table_of
from toys.blocks.export import of_class, to_batch
from toys.blocks.infer import list_as_array, unmasked
from toys.blocks.strings import Strings
from toys.core.errors import BatchError, listed, reraise
from toys.core.portable import ByValue
from toys.core.randomness import FromTorch
from toys.core.request import Request
from toys.core.schema import ARRAYS, Row, Schema, record, schema_of
from toys.core.selections import Index
from toys.core.signatures import parameters_of
from toys.vision.known import flattened, name_of

HOLDING_OUT = ContextVar("holding out", default=False)


class Function:
    """A function of the user's, and how to call it."""

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        batched: bool = False,
        most: int | None = None,
        random: bool = False,
        held_out: Callable[[Any], Any] | None = None,
    ) -> None:
        """``most`` limits the rows in a batch. A ``random`` function may take a generator too."""
        self.fn, self.batched, self.most, self.random = fn, batched, most, random
        self.held_out = held_out
        self.with_generator = way_to_pass_generator(fn) if random else None
        steps = [] if batched or self.with_generator else flattened(fn)
        self.is_torchvisions = any(map(name_of, steps))
        self.name = getattr(fn, "__name__", type(fn).__name__)

    def __getstate__(self) -> dict[str, Any]:
        return {
            **vars(self),
            "fn": ByValue(self.fn),
            "held_out": self.held_out and ByValue(self.held_out),
        }

    def for_row(self) -> Callable[[Any], Any]:
        """The function of one value, for a read that no loader has seeded."""
        if self.random and HOLDING_OUT.get():
            return self.held_out or (lambda value: value)
        if self.with_generator is None:
            return self.fn
        return partial(FromTorch().call, partial(self.with_generator, self.fn))

    def for_rows(self, request: Request) -> Iterator[Callable[[Any], Any]]:
        """The function for each row of a request."""
        if self.with_generator and request.generators and not HOLDING_OUT.get():
            return (partial(self._seeded, rng) for rng in request.generators)
        return repeat(self.for_row())

    def _seeded(self, rng: np.random.Generator, value: Any) -> Any:
        return self.with_generator(self.fn, value, rng)  # type: ignore[misc]

    def fail(self, error: Exception, i: int) -> NoReturn:
        reraise(error, f"while applying {self.name} to row {i} of its source")

    def on_batch(self, fn: Callable[[Any], Any], batch: Any, rows: Index) -> Any:
        """``fn(batch)``, with errors that name these rows."""
        try:
            return fn(batch)
        except BatchError as error:
            raise error.among(rows.tolist()) from None
        except Exception as error:
            reraise(error, f"while applying {self.name} to rows {listed(rows)} of its source")

    def on_cells(self, block: Block, rows: Index) -> Block:
        """Apply a batched function to a block of cells."""
        return self._as_block(self.on_batch(self.fn, as_batch(block), rows), len(rows))

    def on_rows(self, block: Block, rows: Index) -> Block:
        """Apply a batched function to a block of rows."""
        batch, given = self.on_batch(rows_as_batch, block, rows)
        result = self.on_batch(self.fn, batch, rows)
        if not isinstance(result, tuple | Mapping):
            return as_rows(self._as_block(result, len(rows)), given)
        schema = schema_of(result)
        table = Table(
            schema, [self._as_block(c, len(rows)) for c in schema.cells(result)], len(rows)
        )
        return Objects(list(schema.showing_names(table))) if isinstance(result, Row) else table

    def _as_block(self, result: Any, count: int) -> Block:
        if not isinstance(result, (*ARRAYS, list)) and hasattr(result, "__array__"):
            result = np.asarray(result)
        is_batch = isinstance(result, list) or (isinstance(result, ARRAYS) and result.ndim)
        if not is_batch or len(result) != count:
            came = f"{len(result)} values" if is_batch else f"a {type(result).__name__}"
            raise ValueError(
                f"{self.name} got a batch of {count} rows but returned {came}. With batched=True, "
                "return an array, tensor or list with one value for each row. To change the number "
                "of rows, use toys.flat_map."
            )
        # The function may keep what it returned, or return a part of something else.
        if isinstance(result, list):
            return block_of(list(result), lists=True)
        if not isinstance(result, torch.Tensor):
            return Dense(np.array(unmasked(result), order="C"))
        own = result.clone(memory_format=torch.contiguous_format)
        is_plain = type(own) is torch.Tensor
        return Dense(own, "torch") if is_plain else Objects([of_class(c, own) for c in own])


def way_to_pass_generator(fn: Callable[..., Any], values: int = 1) -> Callable[..., Any] | None:
    """A function of (fn, *values, generator) that makes the call, or None if ``fn`` takes none."""
    try:
        parameters = parameters_of(fn.forward if isinstance(fn, torch.nn.Module) else fn)
    except ValueError:  # It is written in C.
        return None
    if "rng" in parameters and parameters["rng"].kind is Parameter.KEYWORD_ONLY:
        return _by_keyword
    positions = [each for each in parameters.values() if each.kind < Parameter.VAR_POSITIONAL]
    return operator.call if len(positions) > values else None


def _by_keyword(fn: Callable[..., Any], *given: Any) -> Any:
    return fn(*given[:-1], rng=given[-1])


def check_function(operation: str, ds: Any, fn: Any) -> None:
    if callable(fn):
        return
    if callable(ds):
        raise TypeError(
            f"the arguments of {operation} are swapped: the dataset comes first, "
            f"as in toys.{operation}(ds, fn)."
        )
    mask = " For a mask, use toys.subset(ds, mask)." * (operation == "filter")
    raise TypeError(f"{operation} needs a function, not a {type(fn).__name__}." + mask)


def as_batch(block: Block) -> Any:
    """What a batched function gets for some cells."""
    batch = to_batch(block)
    is_text = batch.ndim == 1 and batch.dtype == object and set(map(type, batch)) == {str}
    return Strings(batch) if is_text else batch


def rows_as_batch(block: Block) -> tuple[Any, Schema]:
    """A block of rows as one row of batches, and the schema of the rows."""
    if isinstance(block, Dense) and block.schema.known:
        return block.array, block.schema
    if isinstance(block, Objects) and isinstance(block.value(0), ARRAYS):
        return to_batch(block), schema_of(block.value(0))
    table = table_of(block)
    return table.schema.pack_named(map(as_batch, table.parts)), table.schema


def as_row(result: Any, given: Any) -> Any:
    """What a function's result for a whole row reads as."""
    return (list_as_array(result),) if _is_sequence(result) and not _is_sequence(given) else result


def as_rows(cells: Block, given: Schema) -> Block:
    """:func:`as_row` for a block of results."""
    if given.container in (list, np.ndarray) or not _is_sequence(cells.value(0)):
        return cells
    return Table(record((None,)), [cells], cells.length)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, ARRAYS) and value.ndim > 0)
