"""Putting a view or a stream in front of a plan, from the floors beneath those classes."""

from typing import Any

FRONTS: dict[type, type] = {}
"""From nodes to views, and from flows to streams. Each adds itself."""


def in_front(plan: Any) -> Any:
    if isinstance(plan, tuple):
        return tuple([in_front(each) for each in plan])
    return next(front for kind, front in FRONTS.items() if isinstance(plan, kind))(plan)
