"""How errors come to name their row and column."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NoReturn


def reraise(error: Exception, note: str) -> NoReturn:
    """Raise an exception from the user's code again, with a note on where it happened."""
    if isinstance(error, StopIteration):
        # Whichever loop is reading would take it for the end of the data.
        failure = RuntimeError("StopIteration was raised before the end of the data")
        failure.add_note(note)
        raise failure from error
    error.add_note(note)
    raise error


def throw(error: Exception) -> NoReturn:
    raise error


def note_row(error: Exception, row: Any) -> None:
    """Name the row as the outermost view numbers it, unless a source gave that number."""
    if not any(f"row {row} " in note for note in getattr(error, "__notes__", ())):
        error.add_note(f"in row {row} of the dataset")


def listed(rows: Iterable[Any], most: int = 8) -> str:
    """Row numbers in a note."""
    shown = [f"{row}" for row in islice(rows, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def abridged(values: Sequence[Any], most: int = 12) -> str:
    """List values in a message."""
    shown = ", ".join(map(repr, values[:most]))
    return f"[{shown}]" if len(values) <= most else f"[{shown}, and {len(values) - most} more]"


def written(collators: Mapping[Any, str]) -> str:
    """A mapping ``{column: collator}`` in a message, given the code of each collator."""
    return "{" + ", ".join(f"{key!r}: {code}" for key, code in collators.items()) + "}"


class StackError(ValueError, RuntimeError):
    """Rows that do not make a batch. Programs written for torch catch it as a RuntimeError."""


class BatchError(StackError):
    """Cells that do not go together, told by code that knows only their places in the batch.

    The message may hold ``$column``, ``$pad`` for advice on padding it, ``$collator`` for the
    ``collate_fn`` that it needs, and ``$0``, ``$1``, ... for the ``places``. Callers fill them in
    on the way out.
    """

    def __init__(self, message: str, *places: int, axes: tuple[int, ...] = ()) -> None:
        super().__init__(message, *places)
        self.message, self.places, self.has_others = message, places, False
        self.column, self.collator = "the rows", f"toys.collate.Pad({f'axis={axes}' * bool(axes)})"
        self.pad = (
            "If each row is one sequence, make that one column with toys.columns(sequences), "
            "and pad it with collate_fn={0: toys.collate.Pad()}."
        )

    def __str__(self) -> str:
        return self._worded([f"item {place} of the batch" for place in self.places])

    def within(self, column: str, collators: Mapping[Any, str], *, has_others: bool) -> None:
        """Place the cells in a column. ``collators`` is the advice for it and its neighbours.

        ``has_others`` says whether the user has given collators for other columns.
        """
        is_inner = self.collator.startswith("{")
        self.column = f"{self.column} of {column}" if is_inner else column
        self.collator = written(collators)
        self.has_others |= has_others
        start = "Keep the other columns' collators, and pad" if self.has_others else "Pad"
        self.pad = f"{start} it with collate_fn={self.collator}."

    def among(self, rows: Sequence[Any]) -> ValueError:
        """The error for the user, given the row number at each place of the batch."""
        return StackError(self._worded([f"row {rows[place]}" for place in self.places]))

    def _worded(self, places: list[str]) -> str:
        message = self.message.replace("$column", self.column).replace("$pad", self.pad)
        message = message.replace("$collator", self.collator)
        for k, place in enumerate(places):
            message = message.replace(f"${k}", place)
        return message


def reraise_in_batch(error: Exception, rows: Any, task: str = "collating") -> NoReturn:
    """Raise an error from work on a whole batch again, with the batch's row numbers."""
    if isinstance(error, BatchError):
        raise error.among(list(rows)) from None
    reraise(error, f"while {task} rows {listed(rows)}")
