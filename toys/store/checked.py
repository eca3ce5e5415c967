"""A local store's columns, whose blocks are checked the first time that a read reaches them."""

import mmap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block
from toys.core.origins import Origin
from toys.core.selections import Index, runs
from toys.node import Node, Reader
from toys.node.convert import array_column
from toys.store.checksums import BLOCK_BYTES, SUM, SUMS, count_blocks, damage, of_blocks
from toys.store.extents import has_outline, values_of
from toys.store.writer import Layout

MOST_AT_ONCE = 2**26
"""A column of up to so many bytes is checked whole for code that is faster with all of it."""


class Guarded:
    """A mapped array, and which of its blocks have been checked."""

    def __init__(self, array: NDArray[Any], sums: Any, path: Path) -> None:
        """Without ``sums``, it is trusted."""
        self.array, self.path = array, path
        count = 0 if sums is None else count_blocks(array.nbytes)
        self.sums = sums[:count] if count else np.empty(0, SUM)
        self.content = array.reshape(-1).view(np.uint8).data
        self.row_bytes = array[:1].nbytes
        # Forked workers share this memory, so that each block is checked once for all epochs.
        self.is_sound = np.frombuffer(mmap.mmap(-1, count + 1), bool)
        self.is_sound[-1] = not count  # The last flag stands for them all.
        # By so many reads, asking about their blocks has cost as much as checking them all would.
        self.patience = 2 + array.nbytes // 2**18 if array.nbytes <= MOST_AT_ONCE else 0

    def check(self, starts: Index, stops: Index) -> None:
        """Make sure of the array's rows from each start up to its stop."""
        if self.is_sound[-1]:
            return
        self.patience -= 1
        if not self.patience:
            self._damaged(np.flatnonzero(~self.is_sound[:-1]))  # Those raise when they are read.
        firsts = starts * self.row_bytes // BLOCK_BYTES
        counts = (stops * self.row_bytes - 1) // BLOCK_BYTES + 1 - firsts
        is_narrow = counts.max(initial=0) <= 2
        blocks = np.append(firsts, firsts + (counts > 1)) if is_narrow else runs(firsts, counts)
        blocks = blocks[~self.is_sound.take(blocks)]
        if len(blocks) and len(blocks := blocks[blocks < len(self.sums)]):
            blocks.sort()  # Quicker than np.unique, for so few.
            self._check(blocks[np.append(True, blocks[1:] != blocks[:-1])])

    def check_all(self) -> None:
        if not self.is_sound[-1]:
            self._check(np.flatnonzero(~self.is_sound[:-1]))

    def _check(self, blocks: Index) -> None:
        for k in self._damaged(blocks)[:1].tolist():
            name = f"{self.path.parent.name}/{self.path.name}"
            problem = f"block {k} of {name} does not match its checksum in {SUMS}"
            raise damage(self.path.parent.parent, problem)

    def _damaged(self, blocks: Index) -> Index:
        """The others are marked as sound."""
        found = np.array(of_blocks(self.content, blocks.tolist()), self.sums.dtype)
        self.is_sound[blocks] = matches = found == self.sums.take(blocks)
        self.is_sound[-1] = self.is_sound.argmin() == len(self.sums) or self.is_sound[-1]
        return blocks[~matches]


class Guard:
    """Checks the bytes that the values of one layout lie in."""

    def __init__(self, layout: Layout, arrays: dict[str, Guarded], parts: list[Guard]) -> None:
        self.layout, self.arrays, self.parts = layout, arrays, parts

    def walk(self) -> Iterator[Guarded]:
        yield from self.arrays.values()
        for part in self.parts:
            yield from part.walk()

    def check(self, starts: Index, stops: Index, *, shapes_only: bool = False) -> None:
        def checked(name: str, more: int = 0) -> NDArray[Any]:
            self.arrays[name].check(starts, stops + more)
            return self.arrays[name].array

        if "tags" in self.arrays:
            rows = runs(starts, stops - starts)
            tags, places = checked("tags")[rows], checked("places")[rows]
            for tag, part in enumerate(self.parts):
                part.check(places[tags == tag], places[tags == tag] + 1)
            return
        starts, stops = values_of(self.layout, starts, stops, checked)
        if "values" in self.arrays and not shapes_only:
            self.arrays["values"].check(starts, stops)
        for part in () if shapes_only else self.parts:
            part.check(starts, stops)


class Checked(Node):
    """The values of a node over mapped files, whose bytes a guard sees first.

    It does not say that it ``is_fixed``: one mapped array is read fastest a batch at a time.
    """

    shapes_only = False

    def __init__(
        self, inner: Node, guard: Guard, origin: Callable[[], Origin], reopen: Callable[[], Node]
    ) -> None:
        super().__init__(inner.length, inner.schema)
        self.inner, self.guard, self.find_origin, self.reopen = inner, guard, origin, reopen
        self.arrays = list(guard.walk())

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("reopen", "schema", "root", "shapes_only")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(state["reopen"]()), **state)

    def origin(self) -> Origin:
        return self.root or self.find_origin()

    def _is_sound(self) -> bool:
        return all(each.is_sound[-1] for each in self.arrays)

    def row(self, i: int) -> Any:
        if not self._is_sound():
            self.guard.check(np.array([i]), np.array([i + 1]), shapes_only=self.shapes_only)
        return self.inner.row(i)

    def reader(self) -> Reader:
        reader = self.inner.reader()
        if self._is_sound():
            return reader

        def checked(rows: Index) -> Index:
            if not self._is_sound():
                self.guard.check(rows, rows + 1, shapes_only=self.shapes_only)
            return rows

        return reader.through(checked)

    def column(self, position: Any) -> Node:
        if self.schema.container is not np.ndarray or self.in_memory() is None:
            return array_column(self, position)
        return self.inner.column(position).rooted(self.origin())  # It is all sound, and no copy.

    def outline(self) -> Node:
        return self.replace(shapes_only=has_outline(self.guard.layout), identity=object())

    def in_memory(self) -> Block | None:
        if (block := self.inner.in_memory()) is None or self._is_sound():
            return block
        arrays = self.arrays
        if self.shapes_only:
            arrays = [each for name, each in self.guard.arrays.items() if name != "values"]
        elif sum(each.array.nbytes for each in arrays) > MOST_AT_ONCE:
            return None
        for each in arrays:
            each.check_all()
        return block
