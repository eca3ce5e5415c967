"""Doing one thing to everything in a row or a batch."""

import copy
import operator
from collections import UserString
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from toys.core.schema import ATOMS, Row
from toys.core.shapes import is_image

_FLAT = str, bytes, bytearray, memoryview, range, UserString


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Rebuild the containers around ``function`` of all that is no container, string or number."""
    kind = type(value)
    if kind in ATOMS:
        return value
    if kind is list or kind is tuple:
        if len(value) > 8 and set(map(type, value)) <= ATOMS:
            return kind(value)
        return kind([map_leaves(function, item) for item in value])
    if kind is dict:
        return {name: map_leaves(function, item) for name, item in value.items()}
    if kind is torch.Tensor or kind is np.ndarray or kind is PackedSequence:
        return function(value)
    if isinstance(value, tuple):
        items = [map_leaves(function, item) for item in value]
        if isinstance(value, Row):
            row = kind(items)
            vars(row).update(vars(value))
            return row
        return kind(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, MutableMapping) and not hasattr(value, "pin_memory"):
        clone = copy.copy(value)
        clone.update({name: map_leaves(function, item) for name, item in value.items()})
        return clone
    if is_dataclass(value) and not (hasattr(value, "pin_memory") or hasattr(value, "to")):
        if not (isinstance(value, type) or callable(value)):
            twin = copy.copy(value)
            for name in (field.name for field in fields(value)):
                object.__setattr__(twin, name, map_leaves(function, getattr(value, name)))
            return twin
    return function(value)


def map_having(method: str, function: Callable[[Any], Any], batch: Any) -> Any:
    """Apply ``function`` to all that has a method, in any container that torch's pinning enters."""
    # A recursive closure would be a cycle, and keep a GPU's tensors until a collection.
    return map_leaves(partial(_visit, method, function), batch)


def _visit(method: str, function: Callable[[Any], Any], leaf: Any) -> Any:
    if hasattr(leaf, method):
        return function(leaf)
    if isinstance(leaf, _FLAT) or not isinstance(leaf, Mapping | Sequence):
        return leaf
    old = list(leaf.values() if isinstance(leaf, Mapping) else leaf)
    new = map_having(method, function, old)
    return leaf if all(map(operator.is_, old, new)) else _refilled(leaf, new)


def _refilled(container: Any, items: list[Any]) -> Any:
    """A container like this one with other items, or a plain one if none can be made."""
    is_mapping = isinstance(container, Mapping)
    plain = dict(zip(container, items, strict=True)) if is_mapping else items
    try:
        if not isinstance(container, MutableMapping | MutableSequence):
            return type(container)(plain)
        clone = copy.copy(container)
        for key, item in zip(container if is_mapping else range(len(items)), items, strict=True):
            clone[key] = item
    except TypeError:
        return plain
    return clone


def copied(value: Any) -> Any:
    """A value whose containers and arrays can be changed without harm to the original."""
    kind = type(value)
    if kind is np.ndarray:
        return value.copy()
    if kind is tuple:  # The usual rows take half the time this way.
        return tuple([cell if type(cell) in ATOMS else copied(cell) for cell in value])
    if kind is dict:
        return {name: cell if type(cell) in ATOMS else copied(cell) for name, cell in value.items()}
    return value if kind in ATOMS else map_leaves(_copy, value)


def _copy(leaf: Any) -> Any:
    # An image that still has its file open was made for this read, and has no pixels yet.
    if isinstance(leaf, np.ndarray | set | bytearray) or (
        is_image(leaf) and not getattr(leaf, "fp", None)
    ):
        return leaf.copy()
    return leaf.clone() if isinstance(leaf, torch.Tensor) else leaf


def same(value: Any) -> Any:
    return value


def tupled(value: Any) -> Any:
    """A value that came back from JSON, with tuples for its lists."""
    return tuple(map(tupled, value)) if isinstance(value, list | tuple) else value


def nbytes_of(value: Any) -> int:
    """Roughly the memory that a value takes."""
    kind = type(value)
    if kind is int or kind is float:
        return 32
    if isinstance(value, np.ndarray):
        return value.nbytes
    if kind is dict:
        return sum(map(nbytes_of, value.values()))
    if kind is str or kind is bytes:
        return len(value) + 50
    if kind is list and value and type(value[0]) in (int, float):
        return 32 * len(value)
    if isinstance(value, tuple | list):
        return sum(map(nbytes_of, value))
    if isinstance(value, torch.Tensor):
        return value.numel() * value.element_size()
    return sum(map(nbytes_of, value.values())) if isinstance(value, Mapping) else 32
