"""What a reader is asked for."""

from collections.abc import Sequence

import numpy as np

from toys.core.selections import Index


class Request:
    """Row numbers, and under a seeded loader the random generator that goes with each.

    The rows of a scan are not one batch, but as many as happen to fit in memory.
    """

    __slots__ = ("generators", "is_scan", "rows")

    def __init__(
        self,
        rows: Index,
        generators: Sequence[np.random.Generator] | None = None,
        is_scan: bool = False,
    ) -> None:
        self.rows, self.generators, self.is_scan = rows, generators, is_scan

    def part(self, rows: Index, places: Index) -> "Request":
        """The request for ``rows`` of a source, which serve these places of this request."""
        generators = self.generators and [self.generators[k] for k in places.tolist()]
        return Request(rows, generators, self.is_scan)
