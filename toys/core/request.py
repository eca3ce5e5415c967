"""What a reader is asked for."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from toys.core.selections import Index

Results = dict[Any, Any]
"""What the user's code has given so far, on the way to one row."""


class Request:
    """Row numbers, and under a seeded loader the random generator that goes with each.

    The rows of a scan are not one batch, but as many as happen to fit in memory. Where several
    columns come from the same code, each row has ``results``, so that the code runs only once.
    """

    __slots__ = ("generators", "is_scan", "results", "rows")

    def __init__(
        self,
        rows: Index,
        generators: Sequence[np.random.Generator] | None = None,
        is_scan: bool = False,
        results: Sequence[Results] | None = None,
    ) -> None:
        self.rows, self.generators, self.is_scan, self.results = rows, generators, is_scan, results

    def part(self, rows: Index, places: Index) -> Request:
        """The request for ``rows`` of a source, which serve these places of this request."""
        generators = self.generators and [self.generators[k] for k in places.tolist()]
        results = self.results and [self.results[k] for k in places.tolist()]
        return Request(rows, generators, self.is_scan, results)

    def remembering(self) -> Request:
        results = self.results or [{} for _ in range(len(self.rows))]
        return Request(self.rows, self.generators, self.is_scan, results)

    def once(self, code: Any, functions: Iterator[Callable[[Any], Any]]) -> Iterator[Any]:
        """The function for each row, unless this ``code`` has a result for that row already."""
        if not self.results:
            return functions
        each = zip(self.results, self.rows.tolist(), functions, strict=False)
        return (partial(_once, results, (code, row), fn) for results, row, fn in each)


def _once(results: Results, key: Any, function: Callable[[Any], Any], value: Any) -> Any:
    if key not in results:
        results[key] = function(value)
    return results[key]
