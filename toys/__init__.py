"""A dataset algebra for PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

from toys import collate, legacy, samplers
from toys.api import (
    assign,
    augment,
    cache,
    columns,
    concat,
    drop,
    files,
    filter,
    flat_map,
    flatten,
    hint,
    images,
    lines,
    load,
    map,
    mix,
    pack,
    parquet,
    rename,
    repeat,
    select,
    shuffle,
    sort,
    split,
    stream,
    subset,
    tar,
    windows,
    zip,
)
from toys.core.protocol import Dataset
from toys.loader.batches import batches
from toys.loader.profiling import profile
from toys.ops.inspect import arrays, lengths, names
from toys.ops.shape import shape
from toys.ops.to_frame import to_frame
from toys.store.save import save
from toys.summary import describe

legacy.install()

if TYPE_CHECKING:
    from toys import model_selection as model_selection
    from toys import strategies as strategies
    from toys import supervised as supervised
    from toys import testing as testing
    from toys import transforms as transforms
    from toys.estimators.base import BaseEstimator as BaseEstimator
    from toys.estimators.model import Model as Model
    from toys.estimators.wrapped import from_sklearn as from_sklearn

__version__ = "0.2.0"

__all__ = [
    "Dataset",
    "arrays",
    "assign",
    "augment",
    "batches",
    "cache",
    "collate",
    "columns",
    "concat",
    "describe",
    "drop",
    "files",
    "filter",
    "flat_map",
    "flatten",
    "hint",
    "images",
    "lengths",
    "lines",
    "load",
    "map",
    "mix",
    "names",
    "pack",
    "parquet",
    "profile",
    "rename",
    "repeat",
    "samplers",
    "save",
    "select",
    "shape",
    "shuffle",
    "sort",
    "split",
    "stream",
    "subset",
    "tar",
    "to_frame",
    "windows",
    "zip",
]

# Imported on first use: scikit-learn alone takes as long to import as torch.
_LAZY_MODULES = ("model_selection", "strategies", "supervised", "testing", "transforms")
_LAZY_NAMES = {
    "BaseEstimator": "toys.estimators.base",
    "Model": "toys.estimators.model",
    "from_sklearn": "toys.estimators.wrapped",
}


def _imported(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"toys.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(_LAZY_NAMES[name]), name)
    raise AttributeError(f"module 'toys' has no attribute {name!r}")


if not TYPE_CHECKING:  # Or an editor would accept any name at all.
    __getattr__ = _imported


def __dir__() -> list[str]:
    # help() gets every name, and one of them needs Hypothesis.
    return sorted({*__all__, *_LAZY_MODULES, *_LAZY_NAMES} - {"strategies"})
