"""``check_dataset``."""

import operator
import pickle
import random
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
import torch

from toys.core.errors import listed
from toys.core.generators import reachable
from toys.core.hints import SAMPLERS, hints_of
from toys.core.progress import progress
from toys.core.randomness import generators_seeded
from toys.core.schema import ARRAYS
from toys.loader.batches import batches
from toys.node import read
from toys.sources import check_dataset_type, needs_view
from toys.testing.chance import disagreement, labelled, repetition, trace
from toys.testing.values import difference, snapshot
from toys.testing.workers import (
    in_workers,
    left_as_found,
    pickles_itself,
    readable,
    start_method,
    started,
)
from toys.view import View

PROBES, MOST_SAMPLED = 10, 100_000


def check_dataset(ds: Any, *, sample: int | None = 1000) -> None:
    """Raise ``AssertionError``, listing each fault with its fix, unless a dataset is sound.

    The faults are a row that fails, rows that share a buffer, a read that changes the stored data,
    a ``__getitems__`` that disagrees with ``__getitem__``, failure to pickle, bad hints, and a
    generator that repeats across workers. Only workers read, so ``ds`` and the global generators
    stay as they were. Where workers are not forked, a few rows of a dataset that has its own
    ``__getstate__`` are also read here, to compare them with its copy's.

    :param ds: anything with ``__len__`` and ``__getitem__``.
    :param sample: how many rows to read, evenly spaced from the first to the last. ``None`` reads
        them all.

    >>> from toys.testing import check_dataset
    >>> check_dataset(toys.columns([1, 2, 3], ["a", "b", "c"]))
    >>> check_dataset(toys.hint([1, 2, 3], batch_size=0))
    Traceback (most recent call last):
    AssertionError: View has 1 fault:
    1. Its hints do not work: ValueError: batch_size should be a positive integer...
    """
    __tracebackhide__ = True
    if sample is not None and operator.index(sample) < 2:
        raise ValueError(f"sample must be at least 2, or None to read every row, not {sample}.")
    if faults := list(_faults(ds, sample)):
        count = f"{len(faults)} fault{'s' * (len(faults) > 1)}"
        items = [
            f"{k}. {textwrap.indent(fault, '   ').lstrip()}" for k, fault in enumerate(faults, 1)
        ]
        raise AssertionError("\n".join([f"{type(ds).__name__} has {count}:", *items]))


def _faults(ds: Any, sample: int | None) -> Iterator[str]:
    try:
        rows = readable(ds)
        check_dataset_type(rows)
        length = len(rows)
    except Exception as error:
        yield _fault("It cannot be indexed", error, "Give it a working __len__ and __getitem__.")
        return
    is_sent = start_method() != "fork"
    try:
        [(faults, probes, reads_change_it)] = in_workers(partial(_inspect, ds, length, sample), 1)
        if is_sent and not reads_change_it and (lost := _lost_in_sending(ds, length)):
            yield lost  # All that the worker found is about the faulty copy.
            return
        yield from faults
        traces = in_workers(partial(trace, ds, probes), 2) if probes else None
    except Exception as error:
        unsent = is_sent and (_pickled(ds)[1] or _lost_in_sending(ds, length))
        yield unsent or _fault(
            "It fails in a worker", error, "Make each process open its own files."
        )
        return
    if traces and (found := repetition(*traces)):
        yield (
            f"A generator repeats across workers: {found}.\n"
            "Draw from the global generator of torch, NumPy or random, which each worker seeds "
            "anew, or move the random step into toys.augment."
        )


def _inspect(ds: Any, length: int, sample: int | None) -> tuple[list[str], list[int], bool]:
    """A worker's findings: faults, a few rows that can be read, and if reads change data."""
    # Pickled before any read, as for a worker: a file that is opened lazily is no fault.
    pickled, unpicklable = _pickled(ds)
    rows = started(ds)
    good, failing = _read_rows(rows, _spread(range(length), sample))
    # Neighbours too, since evenly spaced rows may all have one label.
    probes = sorted({*_spread(good, PROBES), *_read_rows(rows, range(min(length, 4)))[0]})
    checks: dict[str, partial[Any]] = {
        "Reading a row again fails": partial(_changes, rows, probes),
        "Reading a row under a seed fails": partial(_reseeding, rows, probes),
        "__getitems__ fails": partial(_batched_reads, rows, probes),
        "Its hints do not work": partial(_bad_hints, ds, length, probes),
        "A pickled copy fails": partial(_bad_copy, pickled, rows, probes, started),
    }
    faults, reads_change_it = [failing, unpicklable], False
    for problem, check in checks.items():
        try:
            faults.append(check())
        except Exception as error:
            faults.append(_fault(problem, error, _FIXES[problem]))
        if faults[-1] and check.func is _changes:  # The other checks compare repeated reads.
            probes.clear()
            reads_change_it = True
    return [fault for fault in faults if fault], probes, reads_change_it


def _lost_in_sending(ds: Any, length: int) -> str | None:
    """A worker that is not forked has only a pickled copy, so the original is compared here."""
    if not pickles_itself(ds):
        return None
    with left_as_found(ds):
        pickled, rows = _pickled(ds)[0], readable(ds)
        probes = _read_rows(rows, _spread(range(length), PROBES))[0]
        try:
            return _bad_copy(pickled, rows, probes, readable)
        except Exception as error:
            return _fault("A pickled copy fails", error, _FIXES["A pickled copy fails"])


_FIXES = {
    "Reading a row under a seed fails": "Let every row be read any number of times.",
    "Reading a row again fails": "Let every row be read any number of times, in any order.",
    "__getitems__ fails": "Make it return [self[i] for i in indices], whatever their order.",
    "Its hints do not work": "Make hints a mapping from arguments of toys.batches to valid values.",
    "A pickled copy fails": "Restore in __setstate__ whatever __getstate__ leaves out.",
}


def _fault(problem: str, error: Exception, fix: str) -> str:
    told = "".join(traceback.format_exception_only(error)).strip()
    return f"{problem}: {told}\n{fix}"


def _spread(keys: Sequence[int], count: int | None) -> Sequence[int]:
    """Evenly spaced keys, with the first and the last."""
    if count is None or len(keys) <= count:
        return keys
    return [keys[k * (len(keys) - 1) // (count - 1)] for k in range(count)]


def _read_rows(rows: Any, keys: Sequence[int]) -> tuple[list[int], str | None]:
    good, bad, fault = [], [], None
    with progress("check_dataset", len(keys)) as advance:
        for i in keys:
            try:
                if (row := rows[i]) is None:
                    raise TypeError("the row is None, as when __getitem__ lacks a return")
                labelled(row)  # Decodes an image that was only opened.
                good.append(i)
            except Exception as error:
                bad.append(i)
                place = traceback.extract_tb(error.__traceback__)[-1]
                error.add_note(f"raised at {place.filename}:{place.lineno}")
                fix = "Make __len__ count only the rows that can be read, or repair those rows."
                fault = fault or _fault(f"Row {i} of {len(rows)} fails", error, fix)
            advance(1)
    if len(bad) > 1:
        fault = f"{fault} {len(bad)} of the {len(keys)} rows tried fail: {listed(bad)}."
    return good, fault


def _changes(rows: Any, probes: Sequence[int]) -> str | None:
    return _shared_buffers(rows, probes) or _changed_in_place(rows, probes)


def _changed_in_place(rows: Any, probes: Sequence[int]) -> str | None:
    """See whether reading a row changes what the dataset holds for it, once any cache is full."""
    holders = [
        each
        for each in reachable(rows)
        if (type(each) is list or (isinstance(each, ARRAYS) and each.ndim > 1))
        if len(each) == len(rows)
    ]
    for i in probes:
        before = [snapshot(each[i]) for each in holders]
        rows[i]
        for each, old in zip(holders, before, strict=True):
            is_data = isinstance(old, list | dict) or np.ndim(old)  # A number may be a counter.
            if is_data and difference(old, snapshot(each[i])):
                return _PILING_UP.format(i)
    return None


_PILING_UP = (
    "Reading row {} changes its stored data, so changes pile up over epochs.\n"
    "Copy the row before changing it in place."
)


def _shared_buffers(rows: Any, probes: Sequence[int]) -> str | None:
    """Keep rows, as a batch does, and see whether later reads change them."""
    kept: list[tuple[int, Any, Any]] = []
    for i in [*probes, *probes]:
        row = rows[i]
        for earlier, held, copy in kept:
            if not difference(copy, labelled(held)):
                continue
            if earlier == i:
                return _PILING_UP.format(i)
            return (
                f"Rows share one buffer: reading row {i} changed row {earlier}, so a batch would "
                "hold one row many times.\nReturn a new object, or a copy, from every read."
            )
        copy = labelled(row)
        if not difference(copy, labelled(row)):  # Else it holds objects that cannot be compared.
            kept.append((i, row, copy))
    return None


def _reseeding(rows: Any, probes: Sequence[int]) -> str | None:
    """A read reseeds a generator if it leaves it in one state, whatever state it found."""
    for i in probes[:2]:
        outcomes = []
        for seed in 1, 2:
            with generators_seeded(seed):
                rows[i]
                outcomes.append((torch.rand(2).tolist(), np.random.rand(), random.random()))
        for name, a, b in zip(("torch", "NumPy", "random"), *outcomes, strict=True):
            if a == b:
                return (
                    f"Reading row {i} reseeds the global generator of {name}, so all that is drawn "
                    "afterwards repeats, dropout and shuffling included.\nDraw from a generator of "
                    "the row's own, such as np.random.default_rng(index), or use toys.augment."
                )
    return None


def _batched_reads(rows: Any, probes: Sequence[int]) -> str | None:
    if getattr(rows, "__getitems__", None):
        many = rows.__getitems__
    elif type(rows) is View:  # It calls the __getitems__ of the datasets inside it.
        many = lambda keys: list(read(rows._node, np.array(keys, np.intp)))  # noqa: E731
    else:
        return None
    keys = [*probes[1::2], *probes[::-2], *probes[:1], *probes[:1]]  # Unsorted, with repeats.
    if not keys:
        return None
    batch = many(list(keys))
    found: str | None
    if not isinstance(batch, (Sequence, *ARRAYS)) or len(batch) != len(keys):
        found = f"it gave a {type(batch).__name__}, not a list of the {len(keys)} rows asked for"
    else:
        found = disagreement(keys, lambda: _each(rows, keys), lambda: iter(many(list(keys))))
    return found and (
        f"__getitems__ disagrees with __getitem__: {found}.\n{_FIXES['__getitems__ fails']} If it "
        "is inherited or forwarded, override it or set it to None."
    )


def _each(rows: Any, keys: Sequence[int]) -> Iterator[Any]:
    return (rows[i] for i in keys)


def _pickled(ds: Any) -> tuple[tuple[bytes, list[Any]] | None, str | None]:
    """A dataset's pickle with the memory of its arrays, or else the fault."""
    buffers: list[Any] = []
    try:
        return (pickle.dumps(readable(ds), 5, buffer_callback=buffers.append), buffers), None
    except Exception as error:
        fix = (
            "Workers need that unless they are forked. Define classes and functions at the top of "
            "a module, or apply lambdas with toys.map. Open files on the first read, and leave "
            "them out in __getstate__."
        )
        return None, _fault("It does not pickle", error, fix)


def _bad_copy(
    pickled: Any, rows: Any, probes: Sequence[int], start: Callable[[Any], Any]
) -> str | None:
    if pickled is None:
        return None
    copy, twin = (start(pickle.loads(pickled[0], buffers=pickled[1])) for _ in range(2))
    found: str | None = f"it has {len(copy)} rows, not {len(rows)}"
    if len(copy) == len(rows):
        found = disagreement(probes, lambda: _each(rows, probes), lambda: _each(copy, probes))
        if found and disagreement(probes, lambda: _each(twin, probes), lambda: _each(copy, probes)):
            return None  # It keeps what it first drew, so any two copies differ.
    return found and f"A pickled copy differs: {found}.\n{_FIXES['A pickled copy fails']}"


def _bad_hints(ds: Any, length: int, probes: Sequence[int]) -> None:
    # A frame's columns are attributes too.
    if isinstance(ds, torch.utils.data.Dataset) or not needs_view(ds):
        given = ds.hints if hasattr(type(ds), "hints") else getattr(ds, "hints", None)
        if not (given is None or callable(given) or isinstance(given, Mapping)):
            raise TypeError(f"hints is a {type(given).__name__}, which toys ignores.")
    hints = hints_of(readable(ds))
    if not hints or not length:
        return
    loader = batches(ds)
    if not ((start := hints.get("worker_init_fn")) is None or callable(start)):
        raise TypeError(f"worker_init_fn must be a function, not {start!r}.")
    for name in SAMPLERS:
        if isinstance(hints.get(name), Iterator):
            raise TypeError(f"the {name} is an iterator, so every epoch but the first is empty.")
    if hints.get("batch_sampler") is not None:
        _check_keys(chain.from_iterable(loader.batch_sampler or ()), readable(ds))
    elif hints.get("sampler") is not None:
        _check_keys(iter(loader.sampler), readable(ds))
    if hints.get("collate_fn") and loader.batch_sampler is not None and probes:
        keys = list(probes[: hints.get("batch_size")])
        next(iter(batches(ds, batch_sampler=[keys], num_workers=0, pin_memory=False)))


def _check_keys(keys: Iterator[Any], rows: Any) -> None:
    length = len(rows)
    for place, key in enumerate(islice(keys, MOST_SAMPLED)):
        if not (place or isinstance(key, Integral)):
            rows[key]
        if isinstance(key, Integral) and not -length <= int(key) < length:
            raise IndexError(f"the sampler asks for row {key}, but there are only {length} rows.")
