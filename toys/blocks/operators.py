"""NumPy's operators, for sequences that are no arrays."""

from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class Operators(NDArrayOperatorsMixin):
    """Arithmetic and comparisons work on what ``__array__`` gives."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Operators) for each in options.get("out", ())):
            del options["out"]  # So += makes a new array.
        arrays = [np.asarray(each) if isinstance(each, Operators) else each for each in inputs]
        if any(isinstance(each, np.ndarray) and each.dtype.kind in "mM" for each in arrays):
            arrays = list(map(_as_time, arrays))
        return getattr(ufunc, method)(*arrays, **options)


def _as_time(value: Any) -> Any:
    """Beside any other kind of time, NumPy would take nanoseconds for integers."""
    if isinstance(value, str | date | timedelta) and not getattr(value, "tzinfo", None):
        kind: Any = np.timedelta64 if isinstance(value, timedelta) else np.datetime64
        return value.to_numpy() if hasattr(value, "to_numpy") else kind(value)
    return value
