"""``skip_errors=``: going on without the rows that cannot be read."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from toys.core.portable import portable_error

SkippedRows = dict[Any, Exception]


@dataclass
class Salvaged:
    """What is left of a batch, if anything, and why each of its other rows is missing."""

    batches: list[Any]
    errors: SkippedRows

    def __reduce__(self) -> Any:
        return Salvaged, (self.batches, {k: portable_error(e) for k, e in self.errors.items()})


class Skipping:
    """A pass that reports the rows which were left out, and raises once they are too many."""

    def __init__(self, items: Any, skipped: SkippedRows, most: int) -> None:
        self.items, self.skipped, self.most = items, skipped, most

    def __iter__(self) -> Iterator[Any]:
        return self

    def __len__(self) -> int:
        return len(self.items)

    def __next__(self) -> Any:
        while type(item := next(self.items)) is Salvaged:
            for row, error in item.errors.items():
                self._report(row, error)
            if item.batches:
                return item.batches[0]
        return item

    def _report(self, row: Any, error: Exception) -> None:
        if row in self.skipped:
            return
        if len(self.skipped) >= self.most:
            error.add_note(f"This is one more unreadable row than skip_errors={self.most} allows.")
            raise error
        self.skipped[row] = error
        notes: Sequence[str] = getattr(error, "__notes__", ())
        cause = " ".join([f"{type(error).__name__}: {error}", *notes[:1]])
        warnings.warn(f"row {row} is skipped. {cause}", stacklevel=3)
