"""Where in a layout's arrays and parts some of its rows lie."""

from collections.abc import Callable
from typing import Any

from toys.core.selections import Index
from toys.store.writer import Layout

Trail = tuple[int, ...]
"""The parts that lead from a store's rows to one of its layouts."""


def layout_at(manifest: dict[str, Any], trail: Trail) -> Layout:
    layout: Layout = manifest["rows"]
    for j in trail:
        layout = layout["parts"][j]
    return layout


def values_of(
    layout: Layout, starts: Index, stops: Index, index: Callable[..., Any]
) -> tuple[Index, Index]:
    """Where these runs of rows start and stop in ``values``, or in each part.

    ``index(name, more=0)`` gives an array that is right at these rows, and at so many more.
    """
    starts, stops = starts[starts < stops], stops[starts < stops]
    if "offsets" in layout.get("arrays", ()):
        offsets = index("offsets", 1)
        return offsets[starts], offsets[stops]
    if "shapes" in layout.get("arrays", ()):
        places, shapes = index("starts"), index("shapes")
        return places[starts], places[stops - 1] + shapes[stops - 1].prod(axis=1)
    return starts, stops


def has_outline(layout: Layout) -> bool:
    """Whether the shapes of the cells are kept apart from their numbers."""
    if layout["type"] == "sequence":
        return bool(layout["parts"][0]["type"] == "array" and not layout["parts"][0]["rank"])
    return "shapes" in layout.get("arrays", ())
