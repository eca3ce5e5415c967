"""``to_frame``."""

from importlib import import_module
from typing import Any, Literal

import numpy as np

from toys.blocks.export import gaps_as_nan, objects
from toys.core.checks import one_of
from toys.core.schema import Meaning, record
from toys.ops.inspect import arrays
from toys.sources import adapt


def to_frame(ds: Any, library: Literal["pandas", "polars"] = "pandas") -> Any:
    """All the rows as a frame. A column without a name is called by its position.

    :param ds: the dataset. A column that was made from a frame becomes that frame's columns again.
    :param library: whose frame it is. In that of polars, NaN becomes null.

    >>> toys.to_frame(toys.columns(x=[1, 2], y=["a", "b"]))
       x  y
    0  1  a
    1  2  b
    """
    one_of(("pandas", "polars"), library, "library")
    node, module = adapt(ds), import_module(library)
    schema, series = node.describe(), _pandas if library == "pandas" else _polars
    found: list[Any] = []
    for j, array in enumerate(arrays(node)):
        meaning = schema.column_meanings[j]
        if array.shape[1:] == (len(meaning.features),):
            cells = [series(module, each, Meaning()) for each in array.T]
            found += zip(meaning.features, cells, strict=True)
        else:
            name = f"{j}" if schema.names[j] is None else schema.names[j]
            found.append((name, series(module, _cells(array), meaning)))
    record(tuple([name for name, _ in found]), mapping=True)  # It refuses a name that comes twice.
    return module.DataFrame(dict(found))


def _cells(array: Any) -> Any:
    """A list, unless these are single numbers. A gap among objects is None."""
    if array.ndim == 1 and array.dtype != object:
        return array
    return [None if isinstance(cell, float) and cell != cell else cell for cell in array]


def _pandas(pandas: Any, cells: Any, meaning: Meaning) -> Any:
    if not meaning.categorical:
        has_gaps = type(cells) is list and set(map(type, cells)) == {int, type(None)}
        return pandas.array(cells) if has_gaps else cells  # Floats would round them.
    order = _order_of(cells, meaning)
    return pandas.Categorical(cells, order, ordered=bool(order))


def _order_of(cells: Any, meaning: Meaning) -> tuple[str, ...] | None:
    return meaning.order if meaning.has_one_order and set(cells) <= {None, *meaning.order} else None


def _polars(polars: Any, cells: Any, meaning: Meaning) -> Any:
    types = set(map(type, cells)) if type(cells) is list else set()
    # polars takes the type of the first cell for all, and knows no gaps among arrays.
    if len(types if np.ndarray in types else types - {type(None)}) > 1:
        cells = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
        cells = _cells(gaps_as_nan(objects(cells)))
    series = polars.Series(cells, nan_to_null=True)
    if not (meaning.categorical and series.dtype == polars.String):
        return series
    order = _order_of(series.unique(), meaning)
    return series.cast(polars.Enum(order) if order else polars.Categorical)
