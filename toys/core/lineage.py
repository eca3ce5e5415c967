"""The calls that made a dataset, without their data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

MOST_LEVELS, MOST_BRANCHES = 16, 8


class Lineage(NamedTuple):
    """An operation over its inputs. ``repr`` draws it."""

    label: str
    length: int
    inputs: tuple[Lineage, ...] = ()
    height: int = 0
    more: int = 0
    """How many further inputs there are, which are too many to draw."""
    assigned: frozenset[str | None] = frozenset()
    """The names of the columns that ``assign`` appended, which must not pass for the target."""

    def lines(self) -> Iterator[str]:
        yield f"{self.label}: {self.length:,} row{'' if self.length == 1 else 's'}"
        shown = [list(each.lines()) for each in self.inputs]
        if self.more:
            shown.append([f"... and {self.more:,} more"])
        for k, (first, *rest) in enumerate(shown, 1):
            branch, stem = ("`- ", "   ") if k == len(shown) else ("|- ", "|  ")
            yield branch + first
            yield from (stem + line for line in rest)


def lineage_of(label: str, length: int, inputs: Sequence[Lineage], more: int = 0) -> Lineage:
    """Draw an operation over its inputs. One that is too deep or too wide to read is cut short."""
    shown = inputs[:MOST_BRANCHES]
    kept = tuple([each if each.height < MOST_LEVELS else _cut_short(each) for each in shown])
    height = 1 + max([each.height for each in kept], default=0)
    assigned = frozenset().union(*[each.assigned for each in inputs])
    return Lineage(label, length, kept, height, more + len(inputs) - len(kept), assigned)


def _cut_short(deep: Lineage) -> Lineage:
    return Lineage("...", deep.length)
