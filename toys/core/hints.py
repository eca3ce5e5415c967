"""Hints: which exist, which conflict, and which survive an operation."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from torch.utils.data import DataLoader

from toys.core.schema import Key, Schema, as_key
from toys.core.trees import tupled

Hints = Mapping[str, Any]

TORCH_ARGUMENTS = tuple(inspect.signature(DataLoader).parameters)[1:]
TOYS_ARGUMENTS: tuple[str, ...] = ("seed", "shard", "bucket", "max_tokens", "threads", "device")
TOYS_ARGUMENTS += ("weights", "balance", "transform", "skip_errors")
ARGUMENTS = frozenset(TORCH_ARGUMENTS + TOYS_ARGUMENTS)
SAMPLERS = ("sampler", "batch_sampler")
DRAWS = ("weights", "balance")
"""Each is a column, or one value for each row."""

_CONFLICTS = {
    "batch_sampler": (
        "batch_size",
        "shuffle",
        "sampler",
        "drop_last",
        "bucket",
        "max_tokens",
        *DRAWS,
    ),
    "weights": (*SAMPLERS, "balance"),
    "balance": (*SAMPLERS, "weights"),
    "bucket": ("batch_sampler",),
    "max_tokens": ("batch_sampler", "batch_size"),
    "seed": ("generator",),
    "generator": ("seed",),
    "sampler": ("shuffle", "batch_sampler", *DRAWS),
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

    key: Key | Moved
    through: Any
    destinations: Callable[[Key | Moved], Sequence[int]] = field(compare=False, repr=False)

    def positions(self) -> Sequence[int]:
        return self.destinations(self.key)


def positions_of(key: Key | Moved, schema: Schema) -> Sequence[int]:
    """Where rows of this schema have a hinted column."""
    return key.positions() if isinstance(key, Moved) else [schema.position(key)]


def hints_of(dataset: Any) -> Hints:
    """Read the ``hints`` attribute of a dataset that toys did not make."""
    try:
        hints = dataset.hints
    except AttributeError, KeyError:  # Some look every attribute up in a dict.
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
    bucket = copied.get("bucket")
    if isinstance(bucket, tuple) or (isinstance(bucket, list) and str in map(type, bucket)):
        copied["bucket"] = tuple(map(_as_hinted_key, bucket))
    elif not (bucket is None or isinstance(bucket, Lost) or is_per_row(bucket)):
        copied["bucket"] = _as_hinted_key(bucket)
    if isinstance(collators := copied.get("collate_fn"), Mapping):
        copied["collate_fn"] = {_as_hinted_key(key): collators[key] for key in collators}
        for key, collator in collators.items():
            if isinstance(collator, Mapping):  # For cells that have columns of their own.
                normalised({"collate_fn": collator})
            elif not callable(collator) or (isinstance(collator, type) and collator is not list):
                raise TypeError(
                    f"the collator for column {key!r} must be a function of the column's cells, "
                    f"not {collator!r}. If it is a class, pass an instance."
                )
    return copied


def from_json(hints: Hints) -> dict[str, Any]:
    """Hints as they were before JSON made a list of a tuple of columns."""
    return normalised({k: tupled(v) if k == "bucket" else v for k, v in hints.items()})


def is_per_row(value: Any) -> bool:
    """Whether an argument that may name columns has a value for each row instead."""
    has_length = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    return has_length and not isinstance(value, str)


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
    for name in (*DRAWS, *["bucket"] * (not isinstance(hints.get("bucket"), tuple))):
        if is_per_row(hints.get(name)):
            carried[name] = Lost(
                f"it has a value for each row, and {operation} changed the rows "
                "(a hinted column would survive)"
            )
    return carried


def after_column_change(hints: Hints, move: Callable[[Any], Sequence[Any]]) -> dict[str, Any]:
    """Renumber the hints that name columns; ``move`` lists the new keys of an old one."""
    carried = dict(hints)
    if isinstance(collators := hints.get("collate_fn"), Mapping):
        carried["collate_fn"] = {new: collators[old] for old in collators for new in move(old)}
    for name in set(naming_columns(hints)) - {"collate_fn"}:
        given = hints[name]
        moved = [move(key) for key in (given if isinstance(given, tuple) else [given])]
        keys = tuple(new[0] for new in moved if new)
        carried[name] = keys if isinstance(given, tuple) else keys and keys[0]
        if len(keys) < len(moved):
            carried[name] = Lost("select dropped its column")
    return carried


def naming_columns(hints: Hints) -> list[str]:
    """The hints that name columns."""
    collators = hints.get("collate_fn")
    names = ["collate_fn"] * (isinstance(collators, Mapping) and len(collators) > 0)
    names += ["bucket"] * isinstance(hints.get("bucket"), int | str | tuple | Moved)
    return names + [name for name in DRAWS if isinstance(hints.get(name), int | str | Moved)]


def without_row_collator(hints: Hints, operation: str) -> Hints:
    """The hints that hold once rows have other columns, which a function of them cannot know."""
    cause = f"it expects whole rows, which {operation} changed"
    lost = {"transform": Lost(cause)} if callable(hints.get("transform")) else {}
    if callable(hints.get("collate_fn")):
        fix = "a hinted mapping {column: collator} follows its columns"
        lost["collate_fn"] = Lost(f"{cause} ({fix})")
    return {**hints, **lost} if lost else hints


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
