"""Which objects are torchvision's own, exactly as it was tested with. It is never imported here."""

import sys
from functools import cache
from typing import Any

import torch

TESTED = ("0.29.",)
"""The releases whose draws and arithmetic the tests have compared with those of toys."""

_CALLS = frozenset({"__call__", "forward", "transform", "make_params", "get_params"})


def is_tested() -> bool:
    version = getattr(sys.modules.get("torchvision"), "__version__", "")
    return bool(version.startswith(TESTED))


def name_of(transform: Any) -> str | None:
    """The class of one of torchvision's transforms, unless it is subclassed, patched or hooked."""
    kind = type(transform)
    if not kind.__module__.startswith("torchvision.transforms.") or not is_tested():
        return None
    return kind.__name__ if is_untouched(transform) else None


def is_v2(transform: Any) -> bool:
    return ".v2." in type(transform).__module__


def is_untouched(value: Any, methods: frozenset[str] = _CALLS) -> bool:
    """Whether an object's methods are torch's and torchvision's code alone."""
    own = vars(value)
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks") or not methods.isdisjoint(own):
        return False
    kind: Any = type(value)
    return _are_stock(*[getattr(kind, name) for name in _among(kind, methods)])


@cache
def _among(kind: type, methods: frozenset[str]) -> frozenset[str]:
    return methods.intersection(dir(kind))


@cache
def _are_stock(*methods: Any) -> bool:
    homes = sys.modules["torchvision"].__path__[0], torch.__path__[0]
    codes = [getattr(method, "__code__", None) for method in methods]
    return all(code and code.co_filename.startswith(homes) for code in codes)


def flattened(transform: Any) -> list[Any]:
    """The steps of a ``Compose``, or else the function itself."""
    if transform is None:
        return []
    if type(transform) is torch.nn.Sequential and is_tested() and is_untouched(transform):
        return [step for each in transform for step in flattened(each)]
    if type(transform).__name__ == "Compose" and name_of(transform):
        return [step for each in transform.transforms for step in flattened(each)]
    return [transform]
