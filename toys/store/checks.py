"""What cannot be cached or saved, and how to say so."""

from datetime import datetime, time
from typing import Any, NamedTuple

import numpy as np
import torch

from toys.core.schema import ARRAYS, Schema
from toys.core.shapes import is_image
from toys.store.encode import MOST_KINDS, Piece


class _Fault(NamedTuple):
    place: int
    columns: list[str]
    problem: str


def check_storable(piece: Piece, first_row: int) -> None:
    if fault := _first_fault(piece):
        column = ", within it ".join(fault.columns) or "column 0"
        raise TypeError(f"cannot save row {first_row + fault.place}, {column}: {fault.problem}")


def _first_fault(piece: Piece, names: tuple[Any, ...] = ()) -> _Fault | None:
    """``names`` are those of the columns to the left, in a zip."""
    head, arrays = piece.head, piece.arrays
    if head["type"] == "objects":
        return _Fault(0, [], _IRREGULAR if head["irregular"] else _problem(arrays["values"][0]))
    own = head.get("names", ())
    faults = [
        _Fault(0, [Schema(tuple, own).label(j)], _ODD_NAME)
        for j, name in enumerate(own)
        if not isinstance(name, str | int | float | None)
    ]
    for j, part in enumerate(piece.parts):
        is_zip = head["type"] == "zip"
        if fault := _first_fault(part, names if is_zip or "tags" in arrays else ()):
            place, columns, problem = fault
            if "tags" in arrays:
                place = int(np.flatnonzero(arrays["tags"] == j)[place])
            elif "sizes" in arrays:
                place = int(arrays["sizes"].cumsum().searchsorted(place, "right"))
            elif own:
                columns = [Schema(tuple, names + own).label(len(names) + j), *columns]
            elif is_zip:
                columns = columns or [f"column {len(names)}"]
            faults.append(_Fault(place, columns, problem))
        names += (None,) * _width(part) if is_zip else ()
    return min(faults, key=lambda fault: fault.place, default=None)


def _width(rows: Piece) -> int:
    """How many columns the first of some rows has."""
    if rows.head["type"] == "mixed":
        return _width(rows.parts[0])
    if "sizes" in rows.arrays and rows.parts:
        return int(rows.head.get("width", rows.arrays["sizes"][0]))
    if rows.head.get("rank") and "shapes" not in rows.arrays:
        return int(rows.arrays["values"].shape[1])
    return len(rows.head.get("names", [None]))


_ODD_NAME = "its name is no string or number. Rename it by position, with toys.rename."
_IRREGULAR = (
    f"from there on, the values have over {MOST_KINDS} different types, widths or sets of keys. "
    "Make them alike, or turn each into a list with toys.map."
)


def _problem(cell: Any) -> str:
    what, fix = (
        f"a value of type {type(cell).__name__}",
        "Convert it to numbers, arrays, strings or bytes",
    )
    if is_image(cell):
        what, fix = "a PIL image", "Convert it with np.asarray, or keep its file's bytes,"
    elif isinstance(cell, torch.Tensor):
        what = f"a {type(cell).__name__} of {cell.dtype}, {cell.layout}, on {cell.device}"
        fix = "Make it a plain dense tensor on the CPU"
    elif isinstance(cell, ARRAYS):
        what += f" with dtype {cell.dtype}"
    elif isinstance(cell, datetime | time) and cell.tzinfo:
        what, fix = f"{what} with this time zone", "Convert it to datetime.UTC"
    return f"a store cannot hold {what}. {fix} with toys.map, or drop the column with toys.drop."
