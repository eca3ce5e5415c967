"""A function of several cells together, as one of the row that holds them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from toys.blocks.infer import list_as_array
from toys.core.schema import Key, schema_of
from toys.ops.function import way_to_pass_generator


def over_columns(fn: Any, keys: Sequence[Key], *, random: bool = False) -> Callable[..., Any]:
    """It takes a generator too, if ``fn`` is ``random`` and names a parameter for one."""
    call = way_to_pass_generator(fn, len(keys)) if random else None
    return partial(_with_generator, call, fn, keys) if call else partial(_plain, fn, keys)


def _plain(fn: Callable[..., Any], keys: Sequence[Key], row: Any) -> Any:
    schema = schema_of(row)
    cells, positions = list(schema.cells(row)), list(map(schema.position, keys))
    results = fn(*[cells[j] for j in positions])
    if not isinstance(results, tuple | list) or len(results) != len(keys):
        raise TypeError(
            f"the function got {len(keys)} columns, and must return a tuple with a value for each. "
            "To make one new column of several, use toys.assign."
        )
    for j, result in zip(positions, results, strict=True):
        cells[j] = list_as_array(result)
    return schema.pick(range(schema.width)).pack_named(cells)


def _with_generator(call: Any, fn: Any, keys: Sequence[Key], row: Any, rng: Any) -> Any:
    return _plain(lambda *cells: call(fn, *cells, rng), keys, row)
