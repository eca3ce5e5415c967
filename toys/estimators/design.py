"""The ``X`` that a scikit-learn estimator is given."""

import sys
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import get_tags

from toys.core.pickling import kept_as
from toys.core.schema import Schema
from toys.estimators.matrices import (
    Layout,
    as_array,
    as_matrix,
    check_layout,
    layout_of,
    size_of,
)
from toys.estimators.reading import ArrayChunk
from toys.node import Node


@kept_as("design matrix")
class Design:
    """Makes ``X`` from a chunk. The first chunk sets what later ones must look like."""

    inner: Mapping[int, tuple[Any, ...]] = MappingProxyType({})
    """For each column that holds the rows of a frame, that frame's names."""
    worded: frozenset[Any] = frozenset()
    """The first chunk's columns of strings, which in a later one may hold nothing but NaN."""

    def __init__(self, estimator: Any, source: Node) -> None:
        self.takes_vector = not get_tags(_first_step(estimator)).input_tags.two_d_array
        cells = _cell_schemas(source)
        self.inner = {j: names for j, own in enumerate(cells) if (names := _frame_names(own))}
        meanings = [
            meaning
            for j, own in enumerate(cells)
            for meaning in (own.column_meanings if j in self.inner else [own.meaning])
        ]
        self.categorical = {j for j, meaning in enumerate(meanings) if meaning.categorical}
        self.layout: Layout = ()
        self.names: tuple[Any, ...] = ()
        """Headers, if ``X`` is a frame."""

    def __call__(self, chunk: ArrayChunk) -> Any:
        columns = [c if scipy.sparse.issparse(c) else as_array(c) for c in chunk.features]
        if self.inner:
            columns = [each for column in columns for each in _taken_apart(column)]
        layout = layout_of(columns)
        if not self.layout:
            self.layout, self.names = layout, self._headers(chunk, columns)
            self.worded = frozenset(j for j, each in enumerate(columns) if _has_strings(each))
        check_layout(layout, self.layout, f"the features from row {chunk.rows[0]}")
        if any(map(scipy.sparse.issparse, columns)):
            parts = [c if scipy.sparse.issparse(c) else as_matrix([c]) for c in columns]
            return parts[0] if len(parts) == 1 else scipy.sparse.hstack(parts, "csr")
        if len(columns) == 1 and self.takes_vector and columns[0].dtype.kind not in "biuf":
            return columns[0]  # Texts for a vectoriser, say.
        columns = [
            _with_nan(each.astype(object, copy=False) if j in self.worded else each)
            for j, each in enumerate(columns)
        ]
        if self.names:
            return self._frame(columns)
        dtypes = {column.dtype for column in columns}
        is_numeric = all(dtype.kind in "biuf" for dtype in dtypes)
        return as_matrix(columns, np.result_type(*dtypes) if is_numeric else object)

    def _frame(self, columns: list[Any]) -> Any:
        import pandas

        flat = [(j, each) for j, c in enumerate(columns) for each in c.reshape(len(c), -1).T]
        named = dict(zip(self.names, flat, strict=True))
        frame = pandas.DataFrame({name: each for name, (_, each) in named.items()}).infer_objects()
        worded = [name for name, (j, _) in named.items() if j in self.worded]
        kinds = {name: "object" for name in worded if frame[name].dtype.kind == "f"}
        kinds |= {name: "category" for j, name in enumerate(self.names) if j in self.categorical}
        return frame.astype(kinds) if kinds else frame

    def _headers(self, chunk: ArrayChunk, columns: list[Any]) -> tuple[Any, ...]:
        """The names of columns that make a frame. scikit-learn imports pandas if it is there."""
        own = chunk.schema.names[: len(chunk.features)]
        names = tuple(each for j, name in enumerate(own) for each in self.inner.get(j, [name]))
        are_headers = len(set(names)) == len(names) and set(map(type, names)) in ({str}, {int})
        is_flat = self.inner or all(column.ndim == 1 for column in columns)
        is_table = is_flat and size_of(layout_of(columns)) == len(names)
        return names if are_headers and is_table and "pandas" in sys.modules else ()


def _taken_apart(column: Any) -> list[Any]:
    """The columns of a frame that holds more than numbers, and whose rows are therefore tuples."""
    if column.ndim > 1 or not isinstance(column[0], tuple):
        return [column]
    return [as_array(list(cells)) for cells in zip(*column, strict=True)]


def _has_strings(column: Any) -> bool:
    return column.dtype == object and any(isinstance(cell, str) for cell in column.flat)


def _with_nan(column: Any) -> Any:
    """scikit-learn's imputers take NaN for a missing value, but not None."""
    if column.dtype != object:
        return column
    missing = np.fromiter((cell is None for cell in column.flat), bool, column.size)
    return np.where(missing.reshape(column.shape), np.nan, column) if missing.any() else column


def _frame_names(cells: Schema) -> tuple[Any, ...]:
    """The names in cells that are a frame's rows. After a function, they may be anything."""
    if cells.hides_names:
        return cells.names
    return cells.meaning.features if cells.shape == (len(cells.meaning.features),) else ()


def _cell_schemas(source: Node) -> list[Schema]:
    is_array = source.schema.shape is not None and source.schema.container is not object
    return [source.column(j).schema for j in range(0 if is_array else source.schema.width)]


def steps_of(pipeline: Any, attribute: str = "steps") -> list[Any]:
    return [step for _, step in getattr(pipeline, attribute, ()) if hasattr(step, "fit")]


def _first_step(estimator: Any) -> Any:
    """The innermost estimator that ``X`` reaches as it is."""
    inner = [
        step
        for name in ("steps", "transformer_list", "estimators")
        for step in steps_of(estimator, name)
    ]
    inner += [getattr(estimator, name, None) for name in ("estimator", "regressor")]
    return next((_first_step(each) for each in inner if hasattr(each, "fit")), estimator)
