"""Hints: which exist, which conflict, and which survive an operation."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from torch.utils.data import DataLoader

from toys.core.schema import Key, Schema, as_key

Hints = Mapping[str, Any]

TORCH_ARGUMENTS = tuple(inspect.signature(DataLoader).parameters)[1:]
TOYS_ARGUMENTS = ("seed", "shard", "bucket", "max_tokens", "threads", "device")
ARGUMENTS = frozenset(TORCH_ARGUMENTS + TOYS_ARGUMENTS)
SAMPLERS = ("sampler", "batch_sampler")

_CONFLICTS = {
    "batch_sampler": ("batch_size", "shuffle", "sampler", "drop_last", "bucket", "max_tokens"),
    "bucket": ("batch_sampler",),
    "max_tokens": ("batch_sampler", "batch_size"),
    "seed": ("generator",),
    "generator": ("seed",),
    "sampler": ("shuffle", "batch_sampler"),
    "shuffle": ("sampler", "batch_sampler"),
    "batch_size": ("batch_sampler", "max_tokens"),
    "drop_last": ("batch_sampler",),
}
_NEED_WORKERS = ("prefetch_factor", "persistent_workers", "multiprocessing_context", "timeout")


@dataclass(frozen=True)
class Lost:
    """Stands for a hint that could not be carried, so that ``batches`` can say so."""

    cause: str


@dataclass(frozen=True)
class Moved:
    """A hinted column whose new positions only a row can tell."""

    key: "Key | Moved"
    through: Any
    destinations: Callable[["Key | Moved"], Sequence[int]] = field(compare=False, repr=False)

    def positions(self) -> Sequence[int]:
        return self.destinations(self.key)


def positions_of(key: Key | Moved, schema: Schema) -> Sequence[int]:
    """Where rows of this schema have a hinted column."""
    return key.positions() if isinstance(key, Moved) else [schema.position(key)]


def hints_of(dataset: Any) -> Hints:
    """Read the ``hints`` attribute of a dataset that toys did not make."""
    try:
        hints = dataset.hints
    except (AttributeError, KeyError):  # Some look every attribute up in a dict.
        return {}
    if callable(hints):
        name = type(dataset).__name__
        raise TypeError(
            f"{name}.hints must be a mapping, not a method. Make it a property, or rename it."
        )
    # Anything else is data that happens to have this name.
    is_ours = isinstance(hints, Mapping) and any(
        isinstance(name, str)
        and (name in ARGUMENTS or difflib.get_close_matches(name, ARGUMENTS, 1, 0.8))
        for name in islice(hints, 100)
    )
    return normalised(hints) if is_ours else {}


def normalised(hints: Hints) -> dict[str, Any]:
    """Copy hints, checking the columns that they name."""
    copied = dict(hints)
    if isinstance(bucket := copied.get("bucket"), tuple | list):
        copied["bucket"] = tuple(map(_as_hinted_key, bucket))
    elif not (bucket is None or isinstance(bucket, Lost)):
        copied["bucket"] = _as_hinted_key(bucket)
    if isinstance(collators := copied.get("collate_fn"), Mapping):
        copied["collate_fn"] = {_as_hinted_key(key): collators[key] for key in collators}
        for key, collator in collators.items():
            if not callable(collator) or (isinstance(collator, type) and collator is not list):
                raise TypeError(
                    f"the collator for column {key!r} must be a function of the column's cells, "
                    f"not {collator!r}. If it is a class, pass an instance."
                )
    return copied


def _as_hinted_key(key: Any) -> Key | Moved:
    return key if isinstance(key, Moved) else as_key(key)


def check_names(names: Iterable[str], role: str) -> None:
    for name in names:
        if name not in ARGUMENTS:
            close = difflib.get_close_matches(str(name), ARGUMENTS, 1)
            fix = f"Did you mean {close[0]!r}?" if close else f"Choose from {sorted(ARGUMENTS)}."
            raise TypeError(f"unknown {role} {name!r}: toys.batches has no such argument. {fix}")


def overlay(under: Hints, over: Hints) -> Hints:
    """Let ``over`` replace the values in ``under`` that it repeats or conflicts with."""
    if not under:
        return over
    displaced: set[str] = set()
    for name, value in over.items():
        if value is not None or name == "batch_size":
            displaced.update(_CONFLICTS.get(name, ()))
    if over.get("num_workers") == 0:
        displaced.update(_NEED_WORKERS)
    if over.get("batch_size", 1) is None:
        displaced.update(("drop_last", "bucket", "collate_fn"))
    if over.get("bucket", 0) is None:
        displaced.add("max_tokens")
    return {**{name: under[name] for name in under if name not in displaced}, **over}


def leftmost(parts: Sequence[Hints]) -> dict[str, Any]:
    merged: Hints = {}
    for hints in reversed(parts):
        # A part that only says "no shuffle" has nothing against another's sampler.
        merged = {**overlay(merged, {k: v for k, v in hints.items() if v is not False}), **hints}
    return dict(merged)


def makes_sampler(value: Any) -> bool:
    """Whether a hint is a function ``dataset -> sampler``, rather than a sampler."""
    return callable(value) and not isinstance(value, Iterable)


def after_row_change(hints: Hints, operation: str) -> Hints:
    """The hints that hold once rows have new numbers."""
    carried = dict(hints)
    for name in SAMPLERS:
        value = hints.get(name)
        if not (value is None or isinstance(value, Lost) or makes_sampler(value)):
            carried[name] = Lost(
                f"it is bound to row numbers, which {operation} changed "
                "(a hinted function dataset -> sampler would survive)"
            )
    return carried


def after_column_change(hints: Hints, move: Callable[[Any], Sequence[Any]]) -> dict[str, Any]:
    """Renumber the hints that name columns; ``move`` lists the new keys of an old one."""
    carried = dict(hints)
    if isinstance(collators := hints.get("collate_fn"), Mapping):
        carried["collate_fn"] = {new: collators[old] for old in collators for new in move(old)}
    if "bucket" in naming_columns(hints):
        bucket = hints["bucket"]
        moved = [move(key) for key in (bucket if isinstance(bucket, tuple) else [bucket])]
        keys = tuple(new[0] for new in moved if new)
        carried["bucket"] = keys if isinstance(bucket, tuple) else keys and keys[0]
        if len(keys) < len(moved):
            carried["bucket"] = Lost("select dropped its column")
    return carried


def naming_columns(hints: Hints) -> list[str]:
    """The hints that name columns."""
    collators, bucket = hints.get("collate_fn"), hints.get("bucket")
    by_column = isinstance(collators, Mapping) and len(collators) > 0
    return ["collate_fn"] * by_column + ["bucket"] * isinstance(bucket, int | str | tuple | Moved)


def without_row_collator(hints: Hints, operation: str) -> Hints:
    if not callable(hints.get("collate_fn")):
        return hints
    cause = (
        f"it expects whole rows, which {operation} changed "
        "(a hinted mapping {column: collator} follows its columns)"
    )
    return {**hints, "collate_fn": Lost(cause)}


def resolve(hints: Hints, explicit: Hints, dataset: Any) -> dict[str, Any]:
    """The arguments for a loader, from a dataset's hints and the caller's own."""
    check_names(explicit, "argument")
    arguments = dict(overlay(hints, normalised(explicit)))
    check_names(arguments, "hint")
    for name, value in arguments.items():
        if isinstance(value, Lost):
            raise ValueError(
                f"the hinted {name} no longer applies: {value.cause}. "
                f"Pass {name}= yourself; None gives the default."
            )
        if name in SAMPLERS and makes_sampler(value):
            arguments[name] = value(dataset)
    return arguments
