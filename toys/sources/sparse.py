"""SciPy's sparse matrices and arrays."""

from typing import Any

from numpy.typing import NDArray

from toys.blocks import Sparse
from toys.core.selections import Index
from toys.node import Node
from toys.sources.fetched import Fetched


class SparseMatrix(Fetched):
    """The rows of a CSR array. Only those that are read become dense."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix.shape[0], matrix.shape[1:], matrix.dtype)
        self.matrix = matrix

    def fetch(self, rows: Index) -> Sparse:
        return Sparse(self.matrix, rows)

    def copy(self, rows: Index) -> NDArray[Any]:
        return self.fetch(rows).data  # type: ignore[no-any-return]

    def copy_column(self, rows: Index, position: int | slice) -> NDArray[Any]:
        return self.matrix[rows][:, [position]].toarray()[:, 0]  # type: ignore[no-any-return]

    def column(self, position: Any) -> Node:
        if isinstance(position, slice):
            return SparseMatrix(self.matrix[:, position]).rooted(self.origin())
        return super().column(position)


def sparse_node(matrix: Any) -> Node:
    from scipy.sparse import csr_array

    if matrix.ndim > 2:
        raise TypeError(
            f"a sparse array of shape {matrix.shape} has no compressed rows. "
            f"Give it two axes with .reshape({matrix.shape[0]}, -1)."
        )
    if matrix.ndim == 1:
        return SparseMatrix(csr_array(matrix.tocoo().reshape(matrix.shape[0], 1))).column(0)
    return SparseMatrix(csr_array(matrix))
