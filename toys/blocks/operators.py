"""NumPy's operators, for sequences that are no arrays."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class Operators(NDArrayOperatorsMixin):
    """Arithmetic and comparisons work on what ``__array__`` gives."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Operators) for each in options.get("out", ())):
            del options["out"]  # So += makes a new array.
        arrays = [np.asarray(each) if isinstance(each, Operators) else each for each in inputs]
        return getattr(ufunc, method)(*arrays, **options)
