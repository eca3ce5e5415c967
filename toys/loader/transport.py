"""How a batch, or an error, gets from a worker to the main process."""

import io
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

from toys.blocks.dense import numpy_alias
from toys.collate.default import PIPE_BYTES
from toys.core.portable import portable_error
from toys.loader.devices import pinned


class Parcel:
    """The outcome of one read."""

    def __init__(self, pickled: bytes) -> None:
        self.batch, self.error = pickle.loads(pickled)

    def pin_memory(self) -> Parcel:
        """Called on torch's pinning thread."""
        self.batch = pinned(self.batch)
        return self

    def open(self) -> Any:
        try:
            if self.error is not None:
                raise self.error
            return self.batch
        finally:
            self.error = None  # Else a cycle through the traceback would keep the workers alive.


class Sent:
    """Pickled in the worker, where a failure to pickle can be told. Unpickles as a parcel."""

    def __init__(self, batch: Any, error: Any) -> None:
        stream = io.BytesIO()
        _Pickler(stream, pickle.HIGHEST_PROTOCOL).dump((batch, error))
        self.pickled = stream.getvalue()

    def __reduce__(self) -> Any:
        return Parcel, (self.pickled,)


class _Pickler(ForkingPickler):
    """Sends small tensors as bytes: torch would give each its own shared-memory file."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.Tensor and not vars(value):
            array = numpy_alias(value)
            if array is not None and array.flags.c_contiguous and array.nbytes <= PIPE_BYTES:
                return _tensor, (
                    bytearray(array.data),
                    array.dtype.str,
                    array.shape,
                )
        return NotImplemented


def _tensor(data: bytearray, dtype: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.ndarray(shape, dtype, data))


def send(read: Callable[[Any], Any], job: Any) -> Sent:
    """Do a job in a worker."""
    try:
        return Sent(read(job), None)
    except Exception as error:
        return Sent(None, portable_error(error))
