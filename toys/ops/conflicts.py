"""Refusing datasets in which the same numbers would stand for different things."""

from collections.abc import Sequence
from itertools import combinations, zip_longest
from typing import Any

from toys.core.errors import abridged
from toys.core.schema import Meaning, Schema


class ClassConflict(ValueError):
    pass


def check_classes(ours: Sequence[Any], theirs: Sequence[Any], *, if_shared: bool = False) -> None:
    """Refuse two numberings in which one number stands for two classes."""
    if if_shared and set(ours).isdisjoint(theirs):
        return
    for number, (a, b) in enumerate(zip(ours, theirs, strict=False)):
        if a != b:
            raise ClassConflict(
                f"class {number} is {a!r} in one dataset but {b!r} in the other, which number "
                f"their classes as {abridged(ours, 6)} and {abridged(theirs, 6)}. Number them with "
                "one Vocab.labels, or give one the other's numbers with toys.map(ds, fn, column=)."
            )


def check_made_from(ours: Meaning, theirs: Meaning) -> None:
    """Refuse two columns that were made from the same ones in another order, and stay so."""
    names = [[n for n in m.features or m.made_from if n is not None] for m in (ours, theirs)]
    can_reorder = ours.features and theirs.features
    if not can_reorder and names[0] != names[1] and set(names[0]) == set(names[1]):
        raise ValueError(
            f"a column was made from {abridged(names[0])} in one dataset, but from "
            f"{abridged(names[1])} in the other. Give both one order with toys.select, before "
            "flatten or windows."
        )


def check_agreement(schemas: Sequence[Schema], *, as_torch: bool) -> None:
    """Of unknown columns, only the last one's classes and the first one's names are known."""
    rows = [schema.own_meanings for schema in schemas]
    for column in zip_longest(*[row[::-1] for row in rows], fillvalue=Meaning()):
        for ours, theirs in combinations(dict.fromkeys(each.classes for each in column), 2):
            check_classes(ours, theirs, if_shared=as_torch)
    for column in () if as_torch else zip_longest(*rows, fillvalue=Meaning()):
        for pair in combinations(dict.fromkeys(each.of_inputs for each in column), 2):
            check_made_from(*pair)
