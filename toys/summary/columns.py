"""What the cells of one column come to."""

import datetime
import reprlib
import sys
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch

from toys.blocks import Objects
from toys.blocks.export import to_numpy
from toys.blocks.infer import list_as_array
from toys.core.schema import ARRAYS, UNKNOWN, Schema
from toys.core.shapes import CellShape, common_shape, is_image, shape_of_cell
from toys.summary.thumbnails import thumbnail

MOST_BARS, MOST_CHARACTERS, MOST_ITEMS = 8, 200, 8
FEW_LABELS = 20
"""Values that repeat are labels if there are so few, or if each has ten rows on average."""

_ORDERED = (Real, Decimal, np.datetime64, datetime.date, datetime.time, datetime.timedelta)


class Preview(NamedTuple):
    """A cell of a row that is shown."""

    text: str
    png: bytes | None = None


class Figures:
    """Figures that are gathered a cell at a time."""

    def __init__(self, name: Any) -> None:
        self.name, self.schema, self.complete = str(name), UNKNOWN, 0
        self.classes: tuple[Any, ...] = ()
        self.dtypes: set[str] = set()
        self.shapes: set[CellShape] = set()
        self.sizes: list[tuple[Any, ...]] = []
        self.extremes: list[Any] = []
        self.values: Counter[Any] = Counter()
        self.previews: dict[int, Preview] = {}

    def expect(self, schema: Schema) -> None:
        self.schema, self.classes = schema, schema.meaning.classes

    def add(self, cell: Any, shown_as: int | None) -> None:
        """Count a cell, and keep a preview of it if its row is shown under that number."""
        value = _plain(cell)
        if shown_as is not None:
            self.previews[shown_as] = _preview(cell, value)
        if _is_missing(value):
            return
        self.shapes.add(shape := shape_of_cell(value))
        if not (type(value) is list and not value):  # An empty list tells no dtype.
            self.dtypes.add(_dtype(cell, value))
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufmM":
            present = value[~np.isnan(value)] if value.dtype.kind in "fmM" else value
            self.extremes += [present.min(), present.max()] if present.size else []
            self.complete -= present.size < value.size
        elif isinstance(value, _ORDERED):
            self.extremes.append(value)
        if isinstance(value, str | bytes | int | float | np.integer | np.floating | np.bool_):
            self.values[value] += 1
        if size := (len(value),) if isinstance(value, str | bytes) else shape:
            self.sizes.append(size)
        self.complete += 1

    def facts(self, rows: int) -> list[str]:
        """The name, dtype, shape, missing values and range, after so many ``rows``."""
        dtype = self.schema.meaning.dtype
        dtype = " | ".join(sorted(self.dtypes)) if dtype is None or len(self.dtypes) > 1 else dtype
        shape = common_shape(self.shapes) if self.shapes else self.schema.shape
        missing, extent = rows - self.complete, ""
        with suppress(TypeError, ValueError, OverflowError):  # No values, or none that compare.
            extent = f"{_text(min(self.extremes))} to {_text(max(self.extremes))}"
        gaps = share(missing, rows) if missing else "0"
        return [self.name, str(dtype), str(shape), gaps, extent]

    def chart(self) -> tuple[str, list[tuple[str, int]]] | None:
        """A title and bars: the balance of labels, or else a histogram of lengths that vary."""
        counts, total = self.values, self.values.total()
        are_few = len(counts) < total and len(counts) <= max(FEW_LABELS, total // 10)
        are_whole = all(float(v).is_integer() for v in counts if isinstance(v, float | np.floating))
        if counts and (self.classes or (are_few and are_whole)):
            names = {k: f"{k} {name}" for k, name in enumerate(self.classes)}
            ranked = Counter(dict.fromkeys(names, 0) | counts).most_common()
            bars = [(names.get(value) or _text(value), n) for value, n in ranked]
            if len(bars) > MOST_BARS:
                rest = bars[MOST_BARS - 1 :]
                bars[MOST_BARS - 1 :] = [(f"{len(rest):,} others", sum(n for _, n in rest))]
            return f"{self.name}: labels", bars
        for axis, lengths in enumerate(zip(*self.sizes, strict=False)):
            if len(set(lengths)) > 1 and None not in lengths:
                along = f" of axis {axis}" * (len(self.sizes[0]) > 1)
                return f"{self.name}: lengths{along}", _bins(lengths)
        return None


def share(count: int, total: int) -> str:
    percent = f"{count / total:.0%}"
    return f"{count:,} ({'<1%' if count and percent == '0%' else percent})"


def _bins(lengths: tuple[int, ...]) -> list[tuple[str, int]]:
    low, high = min(lengths), max(lengths)
    edges = np.array([*range(low, high + 1, (high - low) // MOST_BARS + 1), high + 1])
    if np.median(lengths) < edges[1] - 1:  # A few long ones would squeeze the rest into one bar.
        edges = np.unique(np.geomspace(low + 1, high + 2, MOST_BARS + 1).round().astype(int) - 1)
    spans = zip(edges[:-1], edges[1:] - 1, np.histogram(lengths, edges)[0].tolist(), strict=True)
    return [(f"{a:,}" + f" to {b:,}" * int(b > a), count) for a, b, count in spans]


def _plain(cell: Any) -> Any:
    """Numbers as NumPy's, however they are held."""
    is_array = isinstance(cell, ARRAYS) or is_image(cell)
    return to_numpy(Objects([cell]))[0] if is_array else list_as_array(cell)


def _is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and value is pandas.NA):
        return True
    return isinstance(value, _ORDERED) and bool(value != value)


def _dtype(cell: Any, value: Any) -> str:
    if is_image(cell):
        return f"PIL {cell.mode}"
    if isinstance(value, str):
        return "str"
    dtype = getattr(cell if isinstance(cell, torch.Tensor) else value, "dtype", None)
    return type(value).__name__ if dtype is None else str(dtype).removeprefix("torch.")


def _preview(cell: Any, value: Any) -> Preview:
    if isinstance(value, np.ndarray) and value.ndim > 1:
        is_coded = is_image(cell) and cell.mode in ("P", "LA", "CMYK", "HSV", "YCbCr")
        pixels = np.array(cell.convert("RGB")) if is_coded else value
        return Preview(f"{_dtype(cell, value)} {value.shape}", thumbnail(pixels))
    return Preview(_text(value))


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        items = [*map(_text, value.flat[:MOST_ITEMS]), *["..."] * (value.size > MOST_ITEMS)]
        return f"[{', '.join(items)}]"
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    if isinstance(value, str):
        return value[: MOST_CHARACTERS + 1] or "''"
    return str(value) if isinstance(value, (*_ORDERED, np.generic)) else reprlib.repr(value)
