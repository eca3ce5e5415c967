"""Values of one shape, in one array."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks.base import Block, Cells
from toys.core.schema import UNKNOWN, Schema, array_schema
from toys.core.selections import Index
from toys.core.trees import copied

TENSOR_CODES = "?bBhHiIlLqQefdFD"
"""The NumPy dtypes that torch has too."""

MOST_UNPINNED = 2**13
"""CUDA queues copies of so few bytes from ordinary memory. Many larger ones wait for the GPU."""

WITHOUT_FLOAT64 = ("mps",)


def taker(array: NDArray[Any]) -> Callable[[Index, int], NDArray[Any]]:
    """The fastest way to copy rows into a new C-contiguous array. Call it as ``take(index, 0)``."""
    # take() copies the whole source unless it is C-contiguous and aligned.
    if array.flags.c_contiguous and array.flags.aligned:
        return array.take
    row = array[:1]
    if array.ndim > 1 and row.flags.c_contiguous and row.size and not array.dtype.hasobject:
        # Indexing moves each row twice as fast when it is one opaque item.
        items = array.reshape(len(array), -1).view((np.void, row.nbytes))[:, 0]
        dtype, shape = array.dtype, (-1, *array.shape[1:])
        return lambda index, _: items[index].view(dtype).reshape(shape)
    return lambda index, _: np.ascontiguousarray(array[index])


def numpy_alias(data: Any) -> NDArray[Any] | None:
    """The memory of an array or a tensor as an array, if NumPy can stand in for torch.

    NumPy gathers faster, and has no threads that stall on a busy machine. The alias dangles once
    ``data_ptr()`` changes, as it does when the tensor is sent to another process.
    """
    if isinstance(data, np.ndarray):
        return data
    try:
        return data.numpy() if data.is_cpu and not data.requires_grad else None
    except TypeError, RuntimeError:
        return None


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether ``torch.from_numpy`` takes arrays of this dtype as they are."""
    return dtype.char in TENSOR_CODES and dtype.char != "Q" and dtype.isnative


def to_tensor(array: NDArray[Any]) -> torch.Tensor:
    """Wrap a new array of one of the :data:`TENSOR_CODES`."""
    if not array.dtype.isnative or array.dtype.char == "Q":
        array = array.astype(array.dtype.name)
    return torch.from_numpy(array)


def pinned_tensor(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor in page-locked memory, if it is on the CPU and torch can pin its kind."""
    if not tensor.is_cpu or tensor.is_quantized or tensor.is_mkldnn:
        return tensor
    # The copy gets the same strides, and cannot be written if they are those of expand().
    is_expanded = is_strided(tensor) and 0 in tensor.stride()
    return (tensor.contiguous() if is_expanded else tensor).pin_memory()


def is_strided(tensor: torch.Tensor) -> bool:
    """Whether it is one plain block of numbers."""
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)


def widest_float(device: torch.device | None) -> torch.dtype:
    return torch.float32 if device and device.type in WITHOUT_FLOAT64 else torch.float64


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """``tensor.to(device)``, but without waiting for a GPU's work, and in a dtype that it has."""
    if device.type in WITHOUT_FLOAT64 and tensor.dtype in (torch.float64, torch.complex128):
        tensor = tensor.to(torch.complex64 if tensor.is_complex() else torch.float32)
    if not (device.type == "cuda" and tensor.is_cpu and is_strided(tensor)):
        return tensor.to(device)
    source = pinned_tensor(tensor) if tensor.nbytes > MOST_UNPINNED else tensor
    return source.to(device, non_blocking=True)


def on_device_of(tensor: torch.Tensor, array: NDArray[Any]) -> torch.Tensor:
    """A copy of an array, on a tensor's device."""
    return to_device(torch.from_numpy(array.copy()), tensor.device)


def exact_dtype(arrays: Sequence[NDArray[Any]]) -> np.dtype[Any] | None:
    """The dtype that holds every value of these arrays unchanged, if there is one."""
    dtype = np.result_type(*{array.dtype for array in arrays})
    integers = [array for array in arrays if array.dtype.kind in "iu" and array.size]
    if dtype.kind in "fc" and any(max(-int(a.min()), int(a.max())) > 2**53 for a in integers):
        return None
    try:  # A finer unit of time reaches less far, and concatenate() would wrap around.
        for array in arrays if dtype.kind in "mM" else ():
            array.astype(dtype, copy=False)
    except OverflowError:
        return None
    return dtype


class Dense(Block):
    """The items of an array or a tensor along its first axis.

    Cells that read as tensors may be held in an array. Those held in a tensor must read as tensors.
    """

    def __init__(self, data: Any, cells: Cells = "numpy") -> None:
        self.data: Any = data
        self.cells, self.length = cells, data.shape[0]

    @classmethod
    def of(cls, data: Any) -> Dense:
        """The items of an array or a tensor as they are."""
        return Dense(data, "torch" if isinstance(data, torch.Tensor) else "numpy")

    @property
    def schema(self) -> Schema:
        shape = tuple(self.data.shape)
        return (
            UNKNOWN
            if len(shape) == 1 and self.holds("O")
            else array_schema(shape[1:], self.data.dtype)
        )

    @property
    def nbytes(self) -> int:
        return int(self.data.nbytes)

    @property
    def array(self) -> Any:
        """All the values at once: a tensor if they read as tensors, or else an array."""
        is_aliased = self.cells == "torch" and isinstance(self.data, np.ndarray)
        return torch.from_numpy(self.data) if is_aliased else self.data

    def holds(self, kinds: str) -> bool:
        """Whether the dtype is of one of these NumPy kinds. A tensor counts as floats."""
        return (self.data.dtype.kind if isinstance(self.data, np.ndarray) else "f") in kinds

    def like(self, data: Any) -> Dense:
        """Other data, whose values read as the same type. Python numbers cannot have axes."""
        return Dense(data, "numpy" if self.cells == "python" and data.ndim > 1 else self.cells)

    @property
    def is_indexable(self) -> bool:
        """Whether value ``i`` is simply ``data[i]``. A read-only row would make torch warn."""
        data = self.data
        if type(data) is not np.ndarray:
            return True
        return self.cells == "numpy" and (data.ndim == 1 or data.flags.writeable)

    def value(self, i: int) -> Any:
        if self.cells == "python":
            return self.data.item(i)
        if self.is_indexable:
            return self.data[i]
        cell = self.data[i, ...].copy()
        return torch.from_numpy(cell) if self.cells == "torch" else cell

    def __iter__(self) -> Iterator[Any]:
        values: Iterable[Any] = self.data.tolist() if self.cells == "python" else self.array
        return iter(values)

    def take(self, index: Index) -> Dense:
        data = self.data
        if (alias := numpy_alias(data)) is not None:
            return Dense(taker(alias)(index, 0), self.cells)
        return Dense(data.index_select(0, on_device_of(data, index)).contiguous(), "torch")

    def column(self, position: int | slice) -> Dense:
        """``data[:, position]``, without a copy."""
        return Dense(self.data[:, position], self.cells)

    def own_values(self) -> Iterable[Any]:
        return map(copied, self) if self.holds("OV") else self

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Block | None:
        layouts = {(b.cells, b.data.dtype, b.data.shape[1:], b.data.device) for b in blocks}
        if len(layouts) > 1:
            return None
        arrays = [block.data for block in blocks]
        if isinstance(arrays[0], np.ndarray):
            return Dense(np.concatenate(arrays, dtype=arrays[0].dtype), blocks[0].cells)
        return Dense(torch.cat(arrays), "torch")


class Subclassed(Dense):
    """Items that read as a subclass of tensor, which torch's collation would drop."""

    def __init__(self, data: Any, kind: type[torch.Tensor]) -> None:
        super().__init__(data, "torch")
        self.kind = kind

    @property
    def array(self) -> Any:
        return super().array.as_subclass(self.kind)

    def value(self, i: int) -> Any:
        return super().value(i).as_subclass(self.kind)

    def __iter__(self) -> Iterator[Any]:
        return map(self.value, range(self.length))

    def take(self, index: Index) -> Self:
        return type(self)(super().take(index).data, self.kind)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Block | None:
        whole = super().join(blocks) if len({block.kind for block in blocks}) == 1 else None
        return cls(whole.data, blocks[0].kind) if isinstance(whole, Dense) else None


@cache
def _sparse_kernels() -> Any:
    """The kernels behind ``matrix[index].toarray()``, whose checks take longer than they do."""
    kernels = getattr(sys.modules["scipy.sparse"], "_sparsetools", None)
    return kernels if all(hasattr(kernels, f"csr_{n}") for n in ("row_index", "todense")) else None


class Sparse(Dense):
    """Some rows of a CSR array, which only become dense when ``data`` is asked for."""

    cells = "numpy"

    def __init__(self, whole: Any, index: Index | None = None) -> None:
        self.whole, self.index = whole, index
        self.length = whole.shape[0] if index is None else len(index)

    @property
    def schema(self) -> Schema:
        return array_schema(self.whole.shape[1:], self.whole.dtype)

    @property
    def nbytes(self) -> int:
        return int(self.length * self.whole.shape[1] * self.whole.dtype.itemsize)

    @property
    def matrix(self) -> Any:
        """The rows as a CSR array, which may share the source's memory."""
        return self.whole if self.index is None else self.whole[self.index]

    @property
    def data(self) -> Any:
        """A new dense copy."""
        if not (kernels := _sparse_kernels()):
            return self.matrix.toarray()
        whole, starts = self.whole, self.whole.indptr
        index = np.arange(self.length) if self.index is None else self.index
        offsets = np.zeros(len(index) + 1, starts.dtype)
        np.add.accumulate(starts[1:].take(index) - starts.take(index), out=offsets[1:])
        places, values = np.empty(offsets[-1], starts.dtype), np.empty(offsets[-1], whole.dtype)
        rows = index.astype(starts.dtype)
        kernels.csr_row_index(len(rows), rows, starts, whole.indices, whole.data, places, values)
        dense = np.zeros((len(rows), whole.shape[1]), values.dtype)
        kernels.csr_todense(*dense.shape, offsets, places, values, dense)
        return dense

    def value(self, i: int) -> Any:
        return self.take(np.array([i])).data[0]

    def holds(self, kinds: str) -> bool:
        return self.whole.dtype.kind in kinds

    def take(self, index: Index) -> Sparse:
        return Sparse(self.whole, index if self.index is None else self.index.take(index))

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Block | None:
        from scipy.sparse import vstack

        is_alike = len({(block.whole.dtype, block.whole.shape[1]) for block in blocks}) == 1
        return Sparse(vstack([block.matrix for block in blocks], "csr")) if is_alike else None
