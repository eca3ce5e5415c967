"""Digests of all that some rows depend on. In the next run, they only differ if that does."""

import copyreg
import marshal
import os
from collections.abc import Iterable
from itertools import chain
from mmap import mmap
from pickle import PickleBuffer
from typing import Any

import numpy as np
import torch
from xxhash import xxh3_128

from toys.blocks.export import tensor_to_numpy
from toys.core.generators import KINDS
from toys.core.origins import place_in
from toys.disks.files import File
from toys.disks.remote import Options
from toys.node import Node, read
from toys.ops.flow import Flow
from toys.sources.memmap import whole_map
from toys.store import stamps
from toys.store.uses import parts_of_code, variables_of

Fingerprint = list[list[str]]
"""For each source and operation, what to say if it changes, and its digest."""

_NUMBERS = frozenset({int, float, bool, complex, type(None)})
_OF_ONE_RUN = {"root", "identity", "hints", "lineage"}
_OF_ONE_RUN |= {"rows_name", "roots", "found_reuse", "_first_schema"}


def fingerprint_of(plan: Node | Flow) -> Fingerprint:
    digests = Digests([plan])
    marks = []
    for each in digests.plans:
        marks.append([_cause(each), digests.of(_state(each))])
        function = vars(each).get("function")
        for name, value in variables_of(getattr(function, "fn", None)).items():
            marks.append([f"{name}, which a function uses, has changed", digests.of(value)])
    return marks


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
    is_paths = is_listed and isinstance(first := plan.row(0), str) and stamps.of_file(first)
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
            return xxh3_128(ascii((value, stamps.of_text(value))).encode()).hexdigest()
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


def _parts(value: Any) -> Iterable[Any]:
    """What a value consists of."""
    kind = type(value)
    if kind in (list, tuple):
        return [marshal.dumps(value, 2)] if _is_bulk(value) else value
    if isinstance(value, set | frozenset):
        return value
    if kind is dict:
        are_names = all(type(key) is str and key.isidentifier() for key in value)
        return repr(list(value)) if are_names else list(value), list(value.values())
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
    if hasattr(kind, "backend_tokenizer"):
        return _of_tokenizer(value)
    return parts_of_code(value) or _of_object(value)


def _is_bulk(values: Any) -> bool:
    """Whether these are many numbers or texts, or rows of them, and do not begin with paths."""
    if len(values) < 64:
        return False
    if set(map(type, values)) <= {tuple, list}:
        values = list(chain.from_iterable(values))
    is_plain = set(map(type, values)) <= {str, *_NUMBERS}
    return is_plain and not any(stamps.of_file(each) for each in values[:16] if type(each) is str)


def _of_array(array: Any) -> Iterable[Any]:
    if (whole := whole_map(array)) is not None and stamps.of_file(whole.filename):
        return os.path.abspath(whole.filename), whole.offset, place_in(whole, np.asarray(array))
    if array.dtype.hasobject:
        return array.shape, array.tolist()
    hasher, rows = xxh3_128(), np.atleast_1d(array)
    step = 2**24 // (rows[:1].nbytes + 1) + 1
    for start in range(0, len(rows), step):
        hasher.update(np.ascontiguousarray(rows[start : start + step]).reshape(-1).view("B").data)
    return str(array.dtype), array.shape, hasher.hexdigest()


def _of_tokenizer(tokenizer: Any) -> Iterable[Any]:
    """One of transformers' keeps the truncation and padding of its last call, and its warnings."""
    backend = tokenizer.backend_tokenizer
    own = {k: v for k, v in vars(tokenizer).items() if v is not backend}
    own.pop("deprecation_warnings", None)
    text = backend.to_str()
    return type(tokenizer), own, text[text.index('"added_tokens"') :].encode()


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
