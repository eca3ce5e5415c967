"""The one place that imports matplotlib."""

from typing import TYPE_CHECKING, Any

from toys.core.extras import library

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def subplots(*grid: int, **options: Any) -> tuple["Figure", Any]:  # noqa: UP037
    """A new figure and its axes."""
    return library("matplotlib.pyplot", "plot").subplots(*grid, layout="constrained", **options)  # type: ignore[no-any-return]
