"""Mappings from names to columns."""

from collections import UserDict
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from toys.sources.libraries import keeps_reads, loaded

_MATLAB_NOTES = ("__header__", "__version__", "__globals__")


def holds_columns(dataset: Any) -> bool:
    """Other mappings may be stores of rows, which a sampler reads by key."""
    if not isinstance(dataset, Mapping):
        return False
    files = np.lib.npyio.NpzFile, loaded("h5py.Group"), loaded("datasets.DatasetDict")
    known = keeps_reads(type(dataset), dict) or isinstance(
        dataset, (UserDict, MappingProxyType, *files)
    )
    return known and bool(len(dataset)) and all(isinstance(name, str) for name in dataset)


def columns_in(mapping: Mapping[Any, Any]) -> dict[Any, Any]:
    """The values that are meant as columns."""
    if isinstance(mapping, loaded("datasets.DatasetDict")):
        raise TypeError(f"not a dataset: a DatasetDict. Choose one of its splits, {list(mapping)}.")
    columns = dict(mapping)
    if isinstance(columns.get("__header__"), bytes):
        columns = _from_matlab(columns)
    for name, values in columns.items():
        if isinstance(values, (str, bytes, loaded("h5py.Group"))):
            raise TypeError(
                f"column {name!r} needs one value per row, not a single {type(values).__name__}. "
                "Pass only the entries that are columns, as in toys.columns(x=..., y=...)."
            )
    return columns


def _from_matlab(variables: dict[str, Any]) -> dict[str, Any]:
    """MATLAB has no arrays with one axis: a vector of n values is stored as 1 x n."""
    arrays = {name: value for name, value in variables.items() if name not in _MATLAB_NOTES}
    vectors = {
        name: value[0] if isinstance(value, np.ndarray) and value.shape[:-1] == (1,) else value
        for name, value in arrays.items()
    }
    lengths = {np.shape(value)[:1] for value in vectors.values()}
    is_one_row = {np.shape(value)[:1] for value in arrays.values()} == {(1,)}
    return arrays if is_one_row and len(lengths) > 1 else vectors
