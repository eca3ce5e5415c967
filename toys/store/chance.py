"""Keeping random rows from being frozen by accident, and freezing them by a seed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from toys.core.generators import GLOBAL_GENERATORS, Generators, held_by
from toys.core.portable import uncached
from toys.core.randomness import as_seed
from toys.node import Node
from toys.ops.flow import Flow

MOST_SEARCHED = 1000


@dataclass
class Chance:
    """Runs the user's code for ``cache``, ``save`` or ``flat_map``, in any process."""

    operation: str
    seed: int | None
    code: list[Any] | None
    """The functions and datasets that may hold generators, or None if nothing can draw."""

    @classmethod
    def of(cls, rows: Node | Flow | None, operation: str, seed: Any, *more: Any) -> Chance:
        code: list[Any] | None = []
        if isinstance(rows, Node):
            code = [*more, *(node.code for node in rows.walk() if node.code is not None)] or None
        chance = cls(operation, None if seed is None else as_seed(seed), code)
        if rows and rows.augmented and seed is None:
            raise chance._refusal("an augment view")
        return chance

    def __getstate__(self) -> dict[str, Any]:
        return uncached(self)

    @cached_property
    def generators(self) -> Generators:
        return Generators(*GLOBAL_GENERATORS, *held_by(self.code, MOST_SEARCHED))

    def run(self, place: Any, function: Callable[..., Any], *given: Any) -> Any:
        if self.code is None:
            return function(*given)
        if self.seed is not None:
            return self.generators.run(("frozen", self.seed, place), function, *given)
        before = self.generators.snapshot()
        result = function(*given)
        if self.generators.snapshot() != before:
            raise self._refusal("rows whose code draws random numbers")
        return result

    def _refusal(self, what: str) -> ValueError:
        return ValueError(
            f"cannot {self.operation} {what}: it would freeze the randomness, so that every epoch "
            f"saw the same rows. Call toys.{self.operation} first, and toys.augment on the result. "
            "To freeze one draw, pass seed=."
        )
