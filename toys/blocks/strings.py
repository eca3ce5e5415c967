"""The strings that a batched function gets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks.operators import Operators


class Strings(Operators, list[Any]):
    """A list, which tokenizers insist on, that compares and indexes as an array of objects does."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.fromiter(self, object, len(self)).astype(dtype or object, copy=False)

    def __array_ufunc__(self, *given: Any, **options: Any) -> Any:
        return _listed(super().__array_ufunc__(*given, **options))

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
