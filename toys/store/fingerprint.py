"""Digests of all that some rows depend on. In the next run, they only differ if that does."""

import copyreg
import dis
import marshal
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import chain
from mmap import mmap
from pickle import PickleBuffer
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from xxhash import xxh3_128

from toys.blocks.export import tensor_to_numpy
from toys.core.generators import KINDS
from toys.core.origins import place_in
from toys.core.portable import ByValue
from toys.disks.files import File
from toys.disks.remote import Options
from toys.node import Node, read
from toys.ops.flow import Flow
from toys.sources.memmap import whole_map

Fingerprint = list[list[str]]
"""For each source and operation, what to say if it changes, and its digest."""

_NUMBERS = frozenset({int, float, bool, complex, type(None)})
_OF_ONE_RUN = {"root", "identity", "hints", "lineage", "rows_name", "roots", "_first_schema"}
_OF_ANY_CLASS = {"__dict__", "__weakref__", "__doc__", "__slotnames__", "__firstlineno__"}
_FILE_ENDING = re.compile(r"\.\w+\Z").search


def fingerprint_of(plan: Node | Flow) -> Fingerprint:
    digests = Digests([plan])
    return [[_cause(each), digests.of(_state(each))] for each in digests.plans]


def digest_of(value: Any) -> str:
    return Digests([]).of(value)


def _cause(plan: Node | Flow) -> str:
    if name := getattr(vars(plan).get("function"), "name", None):
        return f"the function {name}, or something that it uses, has changed"
    if isinstance(plan, Flow):
        return "the stream's shards or functions have changed"
    return "the operations have changed" if plan.children else "a source has changed"


def _state(plan: Node | Flow) -> Any:
    state = {k: v for k, v in sorted(vars(plan).items()) if k not in _OF_ONE_RUN}
    if isinstance(plan, Flow):
        return type(plan), state
    state = {name: value for name, value in plan.__getstate__().items() if name in state}
    is_listed = plan.length and not hasattr(plan, "reopen") and plan.in_memory() is not None
    is_paths = is_listed and isinstance(first := plan.row(0), str) and _stamp(first)
    return type(plan), state, list(read(plan)) if is_paths else None


class Digests:
    """Digests any values. A plan among them is added to ``plans``, and known by its place."""

    def __init__(self, plans: list[Node | Flow]) -> None:
        self.plans = plans
        self.known: dict[int, tuple[str, Any]] = {id(plan): ("plan", plan) for plan in plans}

    def of(self, value: Any) -> str:
        kind = type(value)
        if kind in _NUMBERS:
            return repr(value)
        if kind is str:
            stamp = _stamp(value) if _FILE_ENDING(value[-12:]) or value[:1] == os.sep else None
            return xxh3_128(value.encode("utf-8", "surrogatepass")).hexdigest() + str(stamp)
        if id(value) in self.known:
            return self.known[id(value)][0]
        if isinstance(value, Node | Flow):
            self.plans.append(value)
            digest = f"plan {len(self.plans)}"
        else:
            self.known[id(value)] = "itself", value  # It is kept, so that its id stays its own.
            parts = map(self.of, _parts(value))
            texts = sorted(parts) if isinstance(value, set | frozenset) else parts
            digest = xxh3_128(" ".join([kind.__name__, *texts]).encode()).hexdigest()
        self.known[id(value)] = digest, value
        return digest


def _stamp(path: str) -> tuple[int, int] | None:
    """What changes with a file's content, if this names one."""
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _parts(value: Any) -> Iterable[Any]:
    """What a value consists of."""
    kind = type(value)
    if kind in (list, tuple):
        return [marshal.dumps(value, 2)] if _is_bulk(value) else value
    if isinstance(value, set | frozenset):
        return value
    if kind is dict:
        return list(value), list(value.values())
    if kind in (bytes, bytearray, mmap, PickleBuffer):
        return [xxh3_128(value).hexdigest()]
    if kind in (np.ndarray, np.memmap):
        return _of_array(value)
    if isinstance(value, torch.Tensor):
        return str(value.dtype), tensor_to_numpy(value), vars(value)
    if isinstance(value, os.PathLike):
        return [os.path.abspath(value)]
    if isinstance(value, File):
        return value.facts
    # Credentials decide no row. What draws from a generator is refused, or has it seeded.
    if isinstance(value, (Options, *KINDS)):
        return []
    return _of_code(value) or _of_object(value)


def _is_bulk(values: Any) -> bool:
    """Whether these are many numbers or texts, or rows of them, and do not begin with paths."""
    if len(values) < 64:
        return False
    if set(map(type, values)) <= {tuple, list}:
        values = list(chain.from_iterable(values))
    is_plain = set(map(type, values)) <= {str, *_NUMBERS}
    return is_plain and not any(_stamp(each) for each in values[:16] if type(each) is str)


def _of_array(array: Any) -> Iterable[Any]:
    if (whole := whole_map(array)) is not None and _stamp(whole.filename):
        return os.path.abspath(whole.filename), whole.offset, place_in(whole, np.asarray(array))
    if array.dtype.hasobject:
        return array.shape, array.tolist()
    hasher, rows = xxh3_128(), np.atleast_1d(array)
    step = 2**24 // (rows[:1].nbytes + 1) + 1
    for start in range(0, len(rows), step):
        hasher.update(np.ascontiguousarray(rows[start : start + step]).reshape(-1).view("B").data)
    return str(array.dtype), array.shape, hasher.hexdigest()


def _of_code(value: Any) -> Iterable[Any] | None:
    """The user's code counts by its instructions, and a library's by its name and version."""
    if isinstance(value, ModuleType):
        return value.__name__, _version(value.__name__)
    if isinstance(value, type):
        if version := _version(value.__module__):
            return value.__module__, value.__qualname__, version
        return value.__bases__, {k: v for k, v in vars(value).items() if k not in _OF_ANY_CLASS}
    if isinstance(value, FunctionType):
        given = _captured(value), value.__defaults__, value.__kwdefaults__, vars(value)
        if version := _version(value.__globals__.get("__name__")):
            return value.__module__, value.__qualname__, version, given
        return value.__code__, given, list(_named_by(value))
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, ByValue):
        return [value.function]
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if isinstance(value, staticmethod | classmethod) or "cache_info" in dir(type(value)):
        return [value.__wrapped__]
    return None


def _captured(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            values.append(cell.cell_contents)
    return values


def _named_by(function: FunctionType) -> Iterator[Any]:
    """The globals that a function reads, also through the user's own modules."""
    steps = list(_instructions(function.__code__))
    names = {step.argval: None for step in steps if step.opcode in dis.hasname}
    read = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    found = [function.__globals__.get(name) for name in read] + _captured(function)
    for value in found:
        yield value
        if isinstance(value, ModuleType) and not _version(value.__name__):
            inside = [vars(value)[name] for name in names if name in vars(value)]
            found += [each for each in inside if not any(each is other for other in found)]
    for name in (step.argval for step in steps if step.opname == "IMPORT_NAME"):
        with suppress(ImportError, ValueError):
            yield getattr(find_spec(name), "origin", None)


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
    return str(getattr(package, "__version__", None) or _stamp(file))


def _of_object(value: Any) -> Iterable[Any]:
    """What pickle would keep. Of an open file, say, only the name can be had."""
    kind = type(value)
    try:
        reduced = copyreg.dispatch_table.get(kind, lambda _: value.__reduce_ex__(5))(value)
    except Exception:
        file = getattr(value, "file", value)
        return kind, getattr(value, "name", None), getattr(file, "filename", None)
    if isinstance(reduced, str):
        return getattr(value, "__module__", None), reduced
    return kind, reduced[:3], [list(each or ()) for each in reduced[3:5]]
