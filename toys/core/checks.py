"""Checks of plain arguments."""

import operator
from typing import Any


def one_of(choices: tuple[str, ...], value: Any, name: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def at_least(least: int, value: Any, name: str) -> int:
    """An integer argument as an ``int``."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return operator.index(value)
