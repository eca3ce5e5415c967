"""Folds of a precomputed kernel, whose columns stand for rows too."""

from typing import Any

import numpy as np
import scipy.sparse

from toys.api import columns
from toys.core.selections import Index
from toys.estimators.matrices import as_array, as_matrix
from toys.estimators.reading import WHOLE, chunks
from toys.view import View


class Kernel:
    """The features of a dataset as one square matrix."""

    def __init__(self, data: View, *, supervised: bool) -> None:
        (chunk,) = chunks(data, WHOLE, supervised=supervised, raw=True, sparse=True)
        first, *others = chunk.features
        is_sparse = scipy.sparse.issparse(first) and not others
        self.matrix: Any = first if is_sparse else as_matrix(list(map(as_array, chunk.features)))
        self.targets = [as_array(chunk.target)] if supervised else []
        if self.matrix.shape != (len(data), len(data)):
            raise ValueError(
                f"a precomputed kernel or distance has a feature for each row, but these have the "
                f"shape {self.matrix.shape}. Give the matrix of all the rows against themselves."
            )

    def between(self, rows: Index, train: Index) -> View:
        return columns(self.matrix[np.ix_(rows, train)], *[each[rows] for each in self.targets])
