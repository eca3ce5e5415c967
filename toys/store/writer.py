"""Appending pieces to growing arrays, and describing the result as a layout."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from toys.core.selections import Index, offsets_of
from toys.store.encode import Piece

Layout = dict[str, Any]

INDEX, TAG = np.dtype("<i8"), np.dtype("<i4")


class Sink(Protocol):
    """Where the bytes of one array go."""

    def write(self, data: memoryview, /) -> Any: ...

    def finish(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
        """What stands for the array in a layout."""


class Growing:
    """An array of unknown length."""

    def __init__(self, sink: Sink, dtype: Any) -> None:
        self.sink, self.dtype, self.size = sink, np.dtype(dtype), 0

    def append(self, array: Any) -> None:
        flat = np.ascontiguousarray(array, self.dtype).reshape(-1)
        self.sink.write(flat.view(np.uint8).data)
        self.size += flat.size

    def finish(self, *shape: int) -> Any:
        return self.sink.finish(self.dtype, shape or (self.size,))


class Writer:
    """The values of one column, or the rows, with a writer for each kind."""

    def __init__(self, new_sink: Callable[[], Sink]) -> None:
        self.new_sink, self.length = new_sink, 0
        self.kinds: list[KindWriter] = []
        self.routes: tuple[Growing, Growing] | None = None

    def append(self, piece: Piece) -> None:
        if not piece.length and (self.kinds or piece.head["type"] == "none"):
            return
        is_mixed = piece.head["type"] == "mixed"
        parts = piece.parts if is_mixed else [piece]
        numbers = [self._kind_for(part) for part in parts]
        if len(self.kinds) > 1:
            own = piece.arrays["tags"] if is_mixed else np.zeros(piece.length, np.intp)
            self._route(own, numbers)
        for number, part in zip(numbers, parts, strict=True):
            self.kinds[number].append(part)
        self.length += piece.length

    def _kind_for(self, piece: Piece) -> int:
        for number, kind in enumerate(self.kinds):
            if kind.takes(piece):
                return number
        self.kinds.append(KindWriter(piece, self.new_sink))
        return len(self.kinds) - 1

    def _route(self, own_tags: Index, numbers: list[int]) -> None:
        """Note the kind that each new value goes to, and its place there."""
        if self.routes is None:
            self.routes = Growing(self.new_sink(), TAG), Growing(self.new_sink(), INDEX)
            for earlier in _in_blocks(self.length):
                self.routes[0].append(np.zeros_like(earlier))
                self.routes[1].append(earlier)
        filled, places = [kind.length for kind in self.kinds], np.empty_like(own_tags)
        for tag, number in enumerate(numbers):
            members = np.flatnonzero(own_tags == tag)
            places[members] = filled[number] + np.arange(len(members))
            filled[number] += len(members)
        self.routes[0].append(np.take(numbers, own_tags))
        self.routes[1].append(places)

    def finish(self) -> Layout:
        parts = [kind.finish() for kind in self.kinds]
        if self.routes is None:
            return parts[0] if parts else {"type": "none", "length": 0}
        tags, places = (each.finish() for each in self.routes)
        arrays = {"tags": tags, "places": places}
        return {"type": "mixed", "length": self.length, "arrays": arrays, "parts": parts}


class KindWriter:
    """Values of one kind."""

    def __init__(self, first: Piece, new_sink: Callable[[], Sink]) -> None:
        self.head, self.new_sink, self.length, self.end = first.head, new_sink, 0, 0
        self.parts = [Writer(new_sink) for _ in first.parts]
        self.objects: list[Any] = []
        self.arrays: dict[str, Growing] = {}
        self.cell_shape: tuple[int, ...] | None = None
        """The shape of every array so far."""
        if "values" in first.arrays and self.head["type"] != "objects":
            self._start("values", first.arrays["values"].dtype)
        if "sizes" in first.arrays:
            self._start("offsets", INDEX).append([0])

    def _start(self, name: str, dtype: Any) -> Growing:
        self.arrays[name] = Growing(self.new_sink(), dtype)
        return self.arrays[name]

    def takes(self, piece: Piece) -> bool:
        ours, theirs = self.head, piece.head
        if ours.get("container") == theirs.get("container") == "dict":
            return set(ours["names"]) == set(theirs["names"])
        return ours == theirs and len(self.parts) == len(piece.parts)

    def append(self, piece: Piece) -> None:
        arrays, parts = piece.arrays, piece.parts
        if self.head["type"] == "objects":
            self.objects.extend(arrays["values"])
        elif "values" in arrays:
            if self.head["type"] == "array":
                self._append_shapes(piece)
            self.arrays["values"].append(arrays["values"])
        if "sizes" in arrays:
            self.arrays["offsets"].append(self.end + offsets_of(arrays["sizes"])[1:])
            self.end += int(arrays["sizes"].sum())
        if piece.head != self.head:  # The same keys in another order.
            by_name = dict(zip(piece.head["names"], parts, strict=True))
            parts = [by_name[name] for name in self.head["names"]]
        for writer, part in zip(self.parts, parts, strict=True):
            writer.append(part)
        self.length += piece.length

    def _append_shapes(self, piece: Piece) -> None:
        """Shapes are only written down once two differ."""
        shapes = piece.arrays.get("shapes")
        shape: tuple[int, ...] | None = piece.arrays["values"].shape[1:]
        if shapes is not None:
            is_even = shapes.size and (shapes == shapes[0]).all()
            shape = tuple(shapes[0].tolist()) if is_even else None
        if "shapes" not in self.arrays:
            if shape is not None and self.cell_shape in (None, shape):
                self.cell_shape = shape
                return
            self._start("starts", INDEX)
            self._start("shapes", INDEX)
            for earlier in _in_blocks(self.length):
                self._locate(_repeated(self.cell_shape, len(earlier)))
            self.cell_shape = None
        self._locate(_repeated(shape, piece.length) if shapes is None else shapes)

    def _locate(self, shapes: Index) -> None:
        offsets = self.end + offsets_of(shapes.prod(axis=1))
        self.arrays["starts"].append(offsets[:-1])
        self.arrays["shapes"].append(shapes)
        self.end = offsets.item(-1)

    def finish(self) -> Layout:
        shapes: dict[str, tuple[int, ...]] = {"shapes": (self.length, self.head.get("rank", 0))}
        if self.cell_shape is not None:
            shapes["values"] = (self.length, *self.cell_shape)
        contents = {
            "arrays": {name: a.finish(*shapes.get(name, ())) for name, a in self.arrays.items()},
            "parts": [writer.finish() for writer in self.parts],
            "objects": self.objects,
        }
        return {**self.head, "length": self.length} | {k: v for k, v in contents.items() if v}


def _repeated(shape: Any, count: int) -> Index:
    return np.tile(np.array(shape, np.intp), (count, 1))


def _in_blocks(length: int) -> Iterator[Index]:
    return (np.arange(start, min(start + 2**18, length)) for start in range(0, length, 2**18))
