"""What a reader is asked for."""

from collections.abc import Sequence

import numpy as np

from toys.core.selections import Index


class Request:
    """Row numbers, and under a seeded loader the random generator that goes with each."""

    __slots__ = ("generators", "rows")

    def __init__(self, rows: Index, generators: Sequence[np.random.Generator] | None = None):
        self.rows, self.generators = rows, generators

    def part(self, rows: Index, places: Index) -> "Request":
        """The request for ``rows`` of a source, which serve these places of this request."""
        generators = self.generators
        return Request(rows, generators and [generators[k] for k in places.tolist()])
