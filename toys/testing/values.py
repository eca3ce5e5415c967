"""Comparing cells by value, whatever holds them."""

import dataclasses
import reprlib
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks.dense import exact_dtype
from toys.blocks.export import tensor_to_numpy
from toys.core.errors import abridged
from toys.core.schema import ATOMS
from toys.core.shapes import is_image

MOST_OBJECT_LEVELS, MOST_NESTED = 4, 16
"""Objects may refer back to themselves."""


class Tolerance(NamedTuple):
    rtol: float = 0
    atol: float = 0
    rounding: bool = False
    """Whether dtypes must agree, and floats may differ by what rounding does to the largest."""


EXACT, ROUNDING = Tolerance(), Tolerance(rounding=True)


def opened(value: Any) -> Any:
    """The array, list, dict or scalar that a value amounts to. It may share memory."""
    kind = type(value)
    if kind in ATOMS or kind is list or kind is tuple:
        return value
    if isinstance(value, np.ma.MaskedArray):
        return value.tolist()
    if isinstance(value, torch.Tensor):
        value = tensor_to_numpy(value)
    elif (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(value):
        value = value.toarray()
    elif is_image(value) or (hasattr(kind, "__array__") and not isinstance(value, Mapping)):
        value = np.asarray(value)
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return {name: value[name] for name in value.dtype.names}
        if value.dtype.kind in "mM":
            return list(value) if value.ndim else value[()]
        if value.dtype.kind == "O" and not value.ndim:
            return opened(value.item())
        return value if value.dtype.kind in "biufc" else value.tolist()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return list(value) if isinstance(value, list | tuple | range) else value


def snapshot(value: Any, levels: int = MOST_OBJECT_LEVELS, within: tuple[int, ...] = ()) -> Any:
    """A copy of what a value holds now. ``deepcopy`` would copy a tensor's whole storage."""
    if id(value) in within:  # A container that holds itself.
        return None
    value, within = opened(value), (*within, id(value))
    if isinstance(value, np.ndarray | bytearray):
        return value.copy()
    if isinstance(value, Mapping):
        return {key: snapshot(item, levels, within) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [snapshot(item, levels, within) for item in value]
    return snapshot(state, levels - 1) if levels and (state := _state(value)) else value


def _state(value: Any) -> Any:
    """The attributes of a plain object."""
    if callable(value) or type(value) in ATOMS:
        return None
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    held = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return held | getattr(value, "__dict__", {})


def unequal(a: NDArray[Any], b: NDArray[Any], tolerance: Tolerance) -> NDArray[np.bool_]:
    """Where two numeric arrays of one shape differ."""
    if exact_dtype([a, b]) is None:  # NumPy would compare large integers as floats.
        a, b = a.astype(object), b.astype(object)
    differs = np.asarray(a != b)
    if differs.any():
        differs &= (a == a) | (b == b)
    if tolerance.rounding and a.dtype.kind in "fc":
        largest = np.abs(b[np.isfinite(b)]).max(initial=0)
        tolerance = Tolerance(atol=max(1e-4, 8 * float(np.finfo(a.dtype).eps)) * float(largest))
    if (tolerance.rtol or tolerance.atol) and differs.any():
        a, b = _widened(a[differs], b[differs])
        with np.errstate(all="ignore"):
            gap = abs(a - b)
            is_close = (gap <= tolerance.atol + tolerance.rtol * abs(b)) & (gap < np.inf)
        differs[differs.copy()] = ~is_close
    return differs


def _widened(a: NDArray[Any], b: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The same numbers in a dtype whose differences neither wrap nor round."""
    exact = a.dtype.kind in "biuO" and b.dtype.kind in "biuO"
    dtype = np.dtype(object) if exact else np.result_type(a, b, np.float64)
    return a.astype(dtype), b.astype(dtype)


def difference(a: Any, b: Any, tolerance: Tolerance = EXACT, at: str = "") -> str | None:
    """Say how two cells first differ, or give None if they are equal."""
    if type(a) in ATOMS and type(b) is type(a) and a == b:
        return None
    a, b = opened(a), opened(b)
    where = f" at {at}" if at else ""
    x, y = _numbers(a), _numbers(b)
    if x is not None and y is not None:
        if x.shape != y.shape:
            return f"shape {x.shape} != shape {y.shape}{where}"
        if tolerance.rounding and x.dtype != y.dtype:
            return f"dtype {x.dtype} != dtype {y.dtype}{where}"
        differs = unequal(x, y, tolerance)
        if not differs.any():
            return None
        first = np.unravel_index(differs.argmax(), differs.shape)
        at += str(list(map(int, first))) if first else ""
        return f"{x.item(*first)!r} != {y.item(*first)!r}" + (f" at {at}" if at else "")

    if isinstance(a, Mapping) and isinstance(b, Mapping):
        keys: Any = list(a.keys())
        if set(keys) != set(b.keys()):
            return f"keys {abridged(keys)} != keys {abridged(list(b.keys()))}{where}"
    elif _has_items(a) and _has_items(b):
        if len(a) != len(b):
            return f"length {len(a)} != length {len(b)}{where}"
        keys = range(len(a))
    else:
        a, b = (v.tolist() if isinstance(v, np.ndarray) else v for v in (a, b))
        same = _same_object(a, b)
        if same is None and type(a) is type(b) and _state(a) and at.count("[") < MOST_NESTED:
            return difference(_state(a), _state(b), tolerance, at)
        return None if same else f"{reprlib.repr(a)} != {reprlib.repr(b)}{where}"
    found = (difference(a[key], b[key], tolerance, f"{at}[{key!r}]") for key in keys)
    return next(filter(None, found), None)


def _numbers(value: Any) -> NDArray[Any] | None:
    """A number, a numeric array or a flat list of one type of number, as an array."""
    if isinstance(value, np.ndarray):
        return value
    types = set(map(type, value)) if isinstance(value, list | tuple) else {type(value)}
    if len(types) != 1 or not types <= {bool, int, float, complex}:
        return None
    try:
        return np.array(value, *types)
    except OverflowError:
        return np.array(value, object)


def _has_items(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _same_object(a: Any, b: Any) -> bool | None:
    """None if the objects have no way to tell, as when they hold arrays."""
    if a is b or not any("__eq__" in vars(kind) for kind in type(a).__mro__[:-1]):
        return a is b or None
    try:
        return bool(a == b) or (type(a) is type(b) and bool(a != a and b != b))
    except TypeError, ValueError, RuntimeError:
        return None
