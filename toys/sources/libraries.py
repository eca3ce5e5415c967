"""Which adapter reads which library's objects. No library is imported to find out."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from toys.node import Node
from toys.sources import arrow, frames, hdf5, huggingface, sparse, torchvision

Adapter = Callable[[Any], Node | None]

_ADAPTERS: dict[str, Adapter] = {
    "pandas.DataFrame": frames.pandas_frame,
    "pandas.Series": frames.pandas_series,
    "pandas.Index": frames.pandas_series,
    "pandas.api.extensions.ExtensionArray": frames.pandas_array,
    "polars.DataFrame": frames.polars_frame,
    "polars.Series": frames.polars_series,
    "pyarrow.Table": arrow.table_node,
    "pyarrow.RecordBatch": arrow.table_node,
    "pyarrow.Array": arrow.arrow_node,
    "pyarrow.ChunkedArray": arrow.arrow_node,
    "scipy.sparse.sparray": sparse.sparse_node,
    "scipy.sparse.spmatrix": sparse.sparse_node,
}
_FOR_DATASETS: dict[str, Adapter] = {
    "h5py.Dataset": hdf5.hdf5_node,
    "h5py._hl.dataset.AsStrView": hdf5.strings_node,
    "datasets.Dataset": huggingface.dataset_node,
    "datasets.Column": huggingface.column_node,
    **{
        f"torchvision.datasets.{name}": torchvision.dataset_node
        for name in ("QMNIST", "MNIST", "CIFAR10", "SVHN", "DatasetFolder")
    },
}
"""torch can read these too, so a subclass that changes their rows has to be obeyed."""


def loaded(name: str) -> Any:
    """A class by its full name, or no class if its library is not in use."""
    module, _, attribute = name.rpartition(".")
    found = getattr(sys.modules.get(module), attribute, None)
    # Many projects have a module of their own that is called datasets.
    is_own = module == "datasets" and "datasets.arrow_dataset" not in sys.modules
    return found if isinstance(found, type) and not is_own else ()


def is_frame(value: Any) -> bool:
    """Whether a value is a table of pandas, polars or pyarrow."""
    return adapter_for(value) in (frames.pandas_frame, frames.polars_frame, arrow.table_node)


def adapter_for(dataset: Any) -> Adapter | None:
    kind: Any = type(dataset)
    return _adapter_for_class(kind)


@lru_cache(256)
def _adapter_for_class(kind: type) -> Adapter | None:
    for name, adapter in (_ADAPTERS | _FOR_DATASETS).items():
        if issubclass(kind, base := loaded(name)):
            return adapter if name in _ADAPTERS or keeps_reads(kind, base) else None
    return None


def keeps_reads(kind: type, base: type) -> bool:
    """Whether a class is ``base``, or a subclass that overrides no way of reading."""
    return kind is base or (
        issubclass(kind, base)
        and all(
            getattr(kind, method, None) is getattr(base, method, None)
            for method in ("__getitem__", "__getitems__", "__len__")
        )
    )
