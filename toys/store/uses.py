"""What code depends on: the user's on its instructions, and a library's on its version."""

import dis
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import takewhile
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from toys.core.portable import ByValue
from toys.store.stamps import of_file

_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_OF_ANY_CLASS = {"__dict__", "__weakref__", "__doc__", "__slotnames__", "__firstlineno__"}


def parts_of_code(value: Any) -> Iterable[Any] | None:
    """None if the value is data."""
    if isinstance(value, ModuleType):
        if version := _version(value.__name__):
            return [f"{value.__name__} {version}"]
        return [{name: each for name, each in vars(value).items() if not name.startswith("__")}]
    if isinstance(value, type):
        if version := _version(value.__module__):
            return [f"{value.__module__} {value.__qualname__} {version}"]
        own = {k: v for k, v in vars(value).items() if k not in _OF_ANY_CLASS | {"__module__"}}
        return value.__bases__, own
    if isinstance(value, FunctionType):
        given = value.__defaults__, value.__kwdefaults__, vars(value)
        if version := _version(value.__globals__.get("__name__")):
            return f"{value.__module__} {value.__qualname__} {version}", _captured(value), given
        return value.__code__, given, variables_of(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, repr((value.co_names, value.co_varnames))
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, ByValue):
        return [value.function]
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if isinstance(value, staticmethod | classmethod) or "cache_info" in dir(type(value)):
        return [value.__wrapped__]
    return None


def _captured(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    return values


def variables_of(function: Any) -> dict[str, Any]:
    """What a function of the user's reads from outside. Of ``args.size``, that is only the size."""
    if not isinstance(function, FunctionType) or _version(function.__globals__.get("__name__")):
        return {}
    steps = [step for step in _instructions(function.__code__) if step.opname != "EXTENDED_ARG"]
    captured, found = _captured(function), {}
    for k, step in enumerate(steps):
        name, scope = step.argval, captured if "DEREF" in step.opname else function.__globals__
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):
                found[f"the module {name}"] = getattr(find_spec(name), "origin", None)
        elif step.opname in _READS and name in scope:
            value = scope[name]
            for later in takewhile(lambda each: each.opname == "LOAD_ATTR", steps[k + 1 :]):
                if later.argval not in _plain_attributes(value):
                    break
                name, value = f"{name}.{later.argval}", vars(value)[later.argval]
            found[name] = value
    return found


def _plain_attributes(value: Any) -> Any:
    is_opaque = isinstance(value, type) or (
        isinstance(value, ModuleType) and _version(value.__name__)
    )
    return () if is_opaque else getattr(value, "__dict__", ())


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        yield from _instructions(constant) if isinstance(constant, CodeType) else ()


@cache
def _version(module: Any) -> str | None:
    """That of the installed library which has this module, or None for the user's own code."""
    name = str(module).partition(".")[0]
    if name in sys.stdlib_module_names:
        return sysconfig.get_python_version()
    package = sys.modules.get(name)
    file = getattr(package, "__file__", None) or ""
    if name != "toys" and "site-packages" not in file and "dist-packages" not in file:
        return None
    return str(getattr(package, "__version__", None) or of_file(file))
