"""How models, and what they hold, are pickled so that later releases can read them.

A pickle names only public classes and ``toys.Model.restore``, beside plain data. So files and
private classes can be moved or renamed freely.
"""

import importlib
from collections.abc import Callable
from typing import Any

VERSION = 1
"""Of the state of the private classes. Raise it when one changes, and migrate the older."""

_KINDS: dict[str, type] = {}


def exported_by[Class: type](module: str) -> Callable[[Class], Class]:
    """Have a public class pickle under the name by which users import it."""

    def decorate(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return decorate


def kept_as[Class: type](kind: str) -> Callable[[Class], Class]:
    """Have a private class pickle as this ``kind``, a name that must never change."""

    def decorate(cls: Any) -> Any:
        def reduce(self: Any, protocol: int) -> Any:
            reduced = object.__reduce_ex__(self, max(protocol, 2))
            if type(self) is not cls:
                return reduced
            return importlib.import_module("toys").Model.restore, (kind, VERSION), *reduced[2:]

        _KINDS[kind], cls.__reduce_ex__ = cls, reduce
        return cls

    return decorate


def restore(kind: str, version: int) -> Any:
    """A blank object of this kind, for pickle to fill in."""
    for module in "supervised", "transforms", "estimators.wrapped":  # These declare kinds.
        importlib.import_module(f"toys.{module}")
    if version > VERSION or kind not in _KINDS:
        raise ValueError(f"this {kind} was pickled by a later release of toys. Upgrade toys.")
    return _KINDS[kind].__new__(_KINDS[kind])  # type: ignore[call-overload]
