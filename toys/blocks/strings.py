"""The strings that a batched function gets."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray


class Strings(NDArrayOperatorsMixin, list[Any]):
    """A list, which tokenizers insist on, that compares and indexes as an array of objects does."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.fromiter(self, object, len(self)).astype(dtype or object, copy=False)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # So += makes a new array.
        arrays = [np.asarray(each) if isinstance(each, Strings) else each for each in inputs]
        return _listed(getattr(ufunc, method)(*arrays, **options))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int:
            return list.__getitem__(self, index)
        return _listed(np.asarray(self)[index])

    def __setitem__(self, index: Any, values: Any) -> None:
        array = np.asarray(self)
        array[index] = values
        list.__setitem__(self, slice(None), array.tolist())

    def copy(self) -> Strings:
        return Strings(self)


def _listed(result: Any) -> Any:
    is_objects = isinstance(result, np.ndarray) and result.dtype == object and result.ndim == 1
    return Strings(result) if is_objects else result
