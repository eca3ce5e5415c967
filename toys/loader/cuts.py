"""Where an epoch's rows are cut into batches, and which batches each rank gets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from toys.core.selections import Index


@dataclass(frozen=True)
class Cuts:
    """Some batches of ``size`` rows, which are not listed, and then those between ``offsets``."""

    offsets: Index
    size: int = 0
    regular: int = 0
    """How many batches come before the first offset."""

    @classmethod
    def every(cls, size: int, start: int, end: int, *, drop_last: bool) -> Cuts:
        regular, left = divmod(end - start, size)
        return cls(np.array([end - left, end][: 2 if left and not drop_last else 1]), size, regular)

    def __len__(self) -> int:
        return self.regular + len(self.offsets) - 1

    @property
    def rows(self) -> int:
        return self.offsets.item(-1) - self.offsets.item(0) + self.regular * self.size

    def starts(self, batches: Any) -> Index:
        """Where these batches begin, which is where those before them end."""
        listed = batches - self.regular
        return self.offsets[np.maximum(listed, 0)] + np.minimum(listed, 0) * self.size  # type: ignore[no-any-return]

    def after(self, place: int) -> Cuts:
        """The listed batches from this place on."""
        return Cuts(np.append(place, self.offsets[self.offsets > place]))

    def for_ranks(self, world: int, *, drop_last: bool) -> Cuts:
        """As many batches for each rank. The largest are halved, or the surplus is dropped."""
        wanted = count_steps(len(self), self.rows, world, drop_last=drop_last) * world
        if wanted == len(self):
            return self
        regular = max(self.regular - world, 0)  # Of equal batches, only the last few are changed.
        offsets = self.starts(np.arange(regular, len(self) + 1))
        while (missing := wanted - regular - len(offsets) + 1) > 0:
            sizes = np.diff(offsets)
            largest = sizes.argsort(kind="stable")[::-1][:missing]
            largest = largest[sizes[largest] > 1]
            offsets = np.sort(np.append(offsets, offsets[largest] + (sizes[largest] + 1) // 2))
        return Cuts(offsets[: wanted - regular + 1], self.size, regular)


def count_steps(batches: int, rows: int, world: int, *, drop_last: bool) -> int:
    """How many steps each rank takes."""
    steps = batches // world if drop_last else -(-batches // world)
    if rows < steps * world:
        raise ValueError(
            f"{rows} rows cannot give each of {world} ranks {steps} batch(es) with none empty and "
            "no row repeated. Use a larger batch size or fewer ranks, or pass drop_last=True."
        )
    return steps
