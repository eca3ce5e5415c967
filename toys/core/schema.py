"""What is known about a dataset's values, and the row rule that finds it out from one row."""

import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import register_pytree_node

from toys.core.errors import abridged

Key = int | str
"""A column, by position or by name."""

Loose = Literal["", "text", "objects"]
"""Cells that batch as a list in every batch: strings with gaps, or objects of any other type."""

ARRAYS = (np.ndarray, torch.Tensor)
ATOMS = frozenset({int, float, bool, str, bytes, type(None)})
"""The commonest types of cell that have no parts, and cannot be changed."""


class Row(tuple[Any, ...]):
    """A tuple that knows its column names, and can be indexed by them."""

    names: tuple[Any, ...]

    def __getitem__(self, key: Any) -> Any:
        if type(key) is str:
            key = Schema(tuple, self.names).position(key)
        return tuple.__getitem__(self, key)

    def keys(self) -> tuple[str, ...]:
        """So that ``{**row}`` and ``dict(row)`` work."""
        if not all(type(name) is str for name in self.names):
            raise TypeError(f"the columns are {self.names}. Name them all with toys.rename.")
        return self.names


def _named(cells: Iterable[Any], names: tuple[Any, ...]) -> Row:
    row = Row(cells)
    row.names = names
    return row


# torchvision's transforms look for images with this, and would pass over an unknown tuple.
register_pytree_node(Row, lambda row: (list(row), row.names), _named)


class Meaning(NamedTuple):
    """What the numbers of a column stand for. It is settled once, and travels with the column."""

    dtype: Any = None
    """NumPy's, for numbers."""
    features: tuple[Any, ...] = ()
    """The names of the columns of the frame that a column of vectors was made from."""
    classes: tuple[Any, ...] = ()
    """The class that each number from 0 up stands for."""
    categorical: bool = False
    """Whether the cells are a frame's categories, which scikit-learn treats apart."""
    order: tuple[Any, ...] = ()
    """Those categories from the least to the greatest, if they are ordered. If parts contradict
    each other, both their orders stand here, so that some category has two places."""
    listed: Any = None
    """For cells that are Python's lists of numbers, the dtype that they would have as arrays."""
    made_from: tuple[Any, ...] = ()
    """The names of the columns that toys made it from. In another order they give other values."""

    @property
    def has_one_order(self) -> bool:
        return 0 < len(self.order) == len(set(self.order))

    @property
    def without_dtype(self) -> Meaning:
        """For rows that only hold such a column, or all their cells would be cast to its dtype."""
        return self._replace(dtype=None, listed=None)

    @property
    def of_inputs(self) -> Meaning:
        """What still holds of a function's result: the names say what it was made from."""
        return Meaning(features=self.features, made_from=self.made_from)

    @property
    def as_arrays(self) -> Meaning:
        """Once the lists have been made arrays."""
        return self if self.listed is None else self._replace(dtype=self.listed, listed=None)


NO_MEANING = Meaning()


class Schema(NamedTuple):
    """What holds for every value of a node or a block, be they rows or the cells of one column."""

    container: type | None = None
    """``tuple``, ``list``, ``dict``, a namedtuple class, ``np.ndarray`` for any array or tensor, or
    ``object`` for a value that is its own only cell. None if only a read can tell."""
    names: tuple[Any, ...] = ()
    """The name of each column, or None for one that has no name."""
    shape: tuple[int, ...] | None = None
    """The shape of each value as one cell, if they all have the same."""
    loose: Loose = ""
    meaning: Meaning = NO_MEANING
    """Of each value as one cell. Rows whose columns are unknown have :func:`at_the_ends`."""
    meanings: tuple[Meaning, ...] = ()
    """Of each column, where columns are nodes of their own."""

    @property
    def known(self) -> bool:
        """Whether the columns are known."""
        return self.container is not None

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def named(self) -> bool:
        return self.names.count(None) < len(self.names)

    @property
    def hides_names(self) -> bool:
        """Whether the rows are plain tuples, from which nobody can tell their column names."""
        return self.container is tuple and self.named

    @property
    def columns(self) -> Schema:
        """The container and the names alone."""
        return Schema(self.container, self.names)

    @property
    def own_meanings(self) -> tuple[Meaning, ...]:
        """Those of the columns that are nodes of their own, or else the one of whole values."""
        return self.meanings or (self.meaning,)

    @property
    def column_meanings(self) -> tuple[Meaning, ...]:
        if self.container is object:
            return (self.meaning,)
        dtype = self.meaning.dtype if self.container is np.ndarray else None
        return self.meanings or (Meaning(dtype),) * self.width

    def meaning_also(self, **fields: Any) -> Schema:
        return self._replace(meaning=self.meaning._replace(**fields))

    def position(self, key: Key) -> int:
        """Find a column."""
        if isinstance(key, int):
            if -self.width <= key < self.width:
                return key % self.width
            raise IndexError(
                f"there is no column {key}: the rows have {self.width} column(s). "
                "Count from 0, or from -1 at the end."
            )
        if self.names.count(key) == 1:
            return self.names.index(key)
        if key in self.names:
            raise ValueError(f"several columns are named {key!r}. Give a position instead.")
        if self.named:
            raise ValueError(f"there is no column {key!r}. Choose from {abridged(self.names)}.")
        raise ValueError(
            f"there is no column {key!r}: the columns have no names. "
            f"Give a position, or name the column, as in toys.rename(ds, {{0: {key!r}}})."
        )

    def check_unambiguous(self, *keys: Any) -> None:
        """Refuse an integer from the user that is one column's position but another's name."""
        for key in keys if self.container is not np.ndarray else ():
            if type(key) is int and key in self.names and self.names[key : key + 1] != (key,):
                raise ValueError(
                    f"column {key} is ambiguous: an integer is a position, but the headers are "
                    f"{abridged(self.names)}. Make them strings, or count from -1 at the end."
                )

    def key(self, position: int) -> Any:
        """How a user would refer to a column: by its name, if that is a string."""
        name = self.names[position]
        return name if isinstance(name, str) else position

    def label(self, position: int) -> str:
        """Name a column in a message."""
        name = self.names[position]
        return f"column {position}" if name is None else f"column {position} ({name!r})"

    def pick(self, positions: Iterable[int]) -> Schema:
        """The schema of the rows that hold only these columns."""
        return record(tuple([self.names[j] for j in positions]), mapping=self.container is dict)

    def cells(self, row: Any) -> Sequence[Any]:
        """Take a row apart."""
        if self.container is object:
            return (row,)
        return tuple(row.values()) if self.container is dict else row

    def pack(self, cells: Iterable[Any]) -> Any:
        """Put a row together. One that was an array becomes a tuple."""
        container: Any = self.container
        if container is dict:
            return dict(zip(self.names, cells, strict=True))
        if container is tuple or container is np.ndarray:
            return tuple(cells)
        if container is object:
            return next(iter(cells))
        return list(cells) if container is list else container(*cells)

    def pack_named(self, cells: Iterable[Any]) -> Any:
        """Put a row together so that :func:`schema_of` can tell its names again."""
        if not self.hides_names:
            return self.pack(cells)
        return _named(cells, self.names)

    def showing_names(self, rows: Iterable[Any]) -> Iterable[Any]:
        """The same rows, such that they can be indexed by name."""
        return map(self.pack_named, rows) if self.hides_names else rows

    def has_names_of(self, other: Schema) -> bool:
        """Whether both have the same named columns, in any order."""
        return self.named and Counter(self.names) == Counter(other.names)

    def is_uneven_with(self, other: Schema) -> bool:
        """Whether they differ only in how many columns have no name, as rows with a list do."""
        own, others = ([name for name in s.names if name is not None] for s in (self, other))
        return own == others and self.width != other.width

    def order_like(self, reference: Schema) -> Sequence[int] | None:
        """Where this schema has each of the reference's columns, or None if none has to move."""
        if self.names == reference.names or not (self.named and reference.named):
            return None
        if not self.has_names_of(reference):
            odd = [name for name in self.names if name not in reference.names]
            odd += [name for name in reference.names if name not in self.names]
            raise ValueError(
                f"cannot line up the columns {abridged(self.names)} with "
                f"{abridged(reference.names)}: they differ in {abridged(odd)}. "
                "Keep the shared ones with toys.select."
            )
        places: dict[Any, list[int]] = {}
        for j, name in enumerate(self.names):
            places.setdefault(name, []).append(j)
        return [places[name].pop(0) for name in reference.names]


UNKNOWN = Schema()
BARE = Schema(object, (None,))
"""A row that is its own only cell."""
SCALAR = Schema(object, (None,), ())
"""A number, a string or another value without axes."""


@lru_cache(64)
def array_schema(shape: tuple[int, ...], dtype: Any = None) -> Schema:
    """The schema of arrays of one shape. ``dtype`` is NumPy's or torch's."""
    schema = Schema(np.ndarray, (None,) * shape[0], shape) if shape else SCALAR
    return schema._replace(meaning=Meaning(number_dtype(dtype)))


def number_dtype(dtype: Any) -> Any:
    """NumPy's own dtype for these numbers, or None for anything else."""
    if isinstance(dtype, torch.dtype):
        name = str(dtype).removeprefix("torch.")
        dtype = np.dtype(name) if name in np.sctypeDict else None
    return dtype.newbyteorder("=") if dtype is not None and dtype.kind in "biufc" else None


def record(names: tuple[Any, ...], *, mapping: bool = False) -> Schema:
    """The schema of the rows that an operation on columns makes: tuples, or dicts."""
    if mapping and len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(
            f"two columns are named {twice!r}, and a dict row can hold only one. "
            "Rename one with toys.rename, or drop it with toys.drop."
        )
    return Schema(dict if mapping else tuple, names)


def side_by_side(schemas: Sequence[Schema]) -> Schema:
    """The schema of a zip."""
    names: tuple[Any, ...] = ()
    mapping = True
    for schema in schemas:
        names += schema.names
        mapping &= schema.container is dict
    return record(names, mapping=mapping)


def end_to_end(schemas: Sequence[Schema]) -> Schema:
    """The schema of a concatenation: what its parts agree on."""
    if schemas.count(schemas[0]) == len(schemas):
        return schemas[0]
    columns, shapes = {each.columns for each in schemas}, {each.shape for each in schemas}
    if len(columns) > 1:
        schemas = [
            Schema(loose=s.loose, meaning=at_the_ends(s, s) if s.meanings else s.meaning)
            for s in schemas
        ]
    return schemas[0].columns._replace(
        shape=shapes.pop() if len(shapes) == 1 else None,
        loose=next((each.loose for each in schemas if each.loose), ""),
        meaning=_agreed([each.meaning for each in schemas]),
        meanings=tuple(map(_agreed, zip(*[each.meanings for each in schemas], strict=False))),
    )


def at_the_ends(first: Schema, last: Schema) -> Meaning:
    """For rows of unknown columns: what the first was made from, and what the last stands for."""
    start, end = first.own_meanings[0], last.own_meanings[-1]
    return end.without_dtype._replace(features=start.features, made_from=start.made_from)


def _agreed(meanings: Sequence[Meaning]) -> Meaning:
    dtypes, features, classes, categorical, orders, listed, inputs = zip(*meanings, strict=True)
    dtype, of_lists = (own[0] if len(set(map(str, own))) == 1 else None for own in (dtypes, listed))
    names, labels, made = (max(own, key=len) for own in (features, classes, inputs))
    return Meaning(dtype, names, labels, any(categorical), shared_order(orders), of_lists, made)


def shared_order(orders: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The order of a column's categories, of which each part may lack some, or all."""
    longest = max(orders, key=len, default=())
    for own in dict.fromkeys(orders):
        is_shared = (set(own) & set(longest)).__contains__
        if list(filter(is_shared, own)) != list(filter(is_shared, longest)):
            return longest + own
    return longest


def schema_of(row: Any) -> Schema:
    """The row rule: which columns a row has, and what they are called."""
    if isinstance(row, tuple):
        if hasattr(row, "_fields"):
            return Schema(type(row), row._fields)
        return Schema(tuple, row.names if isinstance(row, Row) else (None,) * len(row))
    if isinstance(row, list):
        return Schema(list, (None,) * len(row))
    if isinstance(row, ARRAYS):
        is_whole = not row.ndim or is_tv_tensor(type(row))
        return BARE if is_whole else Schema(np.ndarray, (None,) * len(row))
    return Schema(dict, tuple(row.keys())) if isinstance(row, Mapping) else BARE


def is_tv_tensor(kind: type) -> bool:
    """Whether it is torchvision's class for images, masks or boxes, which are one cell each."""
    return kind.__module__.startswith("torchvision.tv_tensors.")


def cells_of(row: Any) -> Sequence[Any]:
    """The cells of a row, by the row rule."""
    return schema_of(row).cells(row)


def as_key(column: Any) -> Key:
    """Check a column that the user gave."""
    if isinstance(column, str):
        return str(column)
    if not isinstance(column, bool) and hasattr(column, "__index__") and np.ndim(column) == 0:
        return operator.index(column)
    raise TypeError(
        f"a column is given by one position or name, not by a {type(column).__name__}. "
        "Pass several as separate arguments."
    )
