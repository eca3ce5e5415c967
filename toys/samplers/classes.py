"""Batches with so many rows of each class."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from toys.core.checks import at_least
from toys.core.errors import abridged
from toys.core.pickling import exported_by
from toys.core.selections import Index, offsets_of
from toys.node import read
from toys.ops.codes import first_rows, per_row
from toys.ops.select import cells_at
from toys.samplers.epochs import EpochSampler
from toys.sources import adapt


@exported_by("toys.samplers")
class ClassSampler(EpochSampler):
    """A ``batch_sampler`` of ``classes`` random classes with ``per_class`` rows each.

    An epoch has as many batches as the rows would fill. Classes take turns, and so do the rows of
    each. A batch holds a row twice only if its class has too few.

    :param labels: one for each row, or a dataset of one column.
    :param per_class: how many rows a class has in a batch, or a mapping from labels to such quotas.
    :param classes: how many classes a batch has. By default, all that have a quota.
    :param seed: decides each epoch, unless the loader has a seed.

    >>> labels = ["a", "a", "a", "a", "b", "c"]
    >>> sampler = toys.samplers.ClassSampler(labels, {"a": 2, "b": 1})
    >>> [sorted(labels[i] for i in batch) for batch in sampler]
    [['a', 'a', 'b'], ['a', 'a', 'b']]
    """

    def __init__(
        self,
        labels: Any,
        per_class: int | Mapping[Any, int],
        classes: int | None = None,
        *,
        seed: int = 0,
    ) -> None:
        super().__init__(True, seed)
        column = adapt(labels)
        if not column.length:
            raise ValueError("ClassSampler needs a label for each row, but got none.")
        is_view = hasattr(labels, "__toys_node__") and column.describe().container is not object
        if is_view and column.describe().width != 1:
            raise ValueError("labels must be one column. Choose it with toys.select.")
        self.codes = per_row(column, 0 if is_view else labels, "labels")
        self._rows, self._starts = (
            self.codes.argsort(kind="stable"),
            offsets_of(np.bincount(self.codes)),
        )
        if isinstance(per_class, Mapping):
            cells = cells_at(column, 0) if is_view else column
            self.quotas = _quotas(
                list(read(cells, first_rows(self.codes).astype(np.intp))), per_class
            )
        else:
            self.quotas = np.full(len(self._starts) - 1, at_least(1, per_class, "per_class"))
        wanted = np.count_nonzero(self.quotas)
        self.classes = int(wanted) if classes is None else at_least(1, classes, "classes")
        if self.classes > wanted:
            raise ValueError(f"classes={classes}, but there are only {wanted}. Ask for fewer.")

    def __len__(self) -> int:
        size = self.classes * self.quotas[self.quotas > 0].mean()
        return max(int(len(self.codes) / size), 1)

    def arrange(self, rng: np.random.Generator | None) -> tuple[Index, Index]:
        assert rng is not None
        chosen = _hands(np.flatnonzero(self.quotas), self.classes, len(self), rng).reshape(-1)
        offsets = offsets_of(self.quotas[chosen])
        rows, turns = np.empty(offsets[-1], np.intp), chosen.argsort(kind="stable")
        for code, own in enumerate(np.split(turns, np.bincount(chosen).cumsum()[:-1])):
            if len(own):
                members, quota = (
                    self._rows[self._starts[code] : self._starts[code + 1]],
                    self.quotas[code],
                )
                rows[offsets[own, None] + np.arange(quota)] = _hands(members, quota, len(own), rng)
        return rows, offsets[:: self.classes]


def _hands(deck: Index, size: int, count: int, rng: np.random.Generator) -> Index:
    """Deal ``count`` hands, and shuffle anew whenever too few cards are left for another."""
    each = max(len(deck) // size, 1)
    decks = rng.permuted(np.tile(deck, (-(-count // each), 1)), axis=1)
    return decks[:, np.arange(each * size) % len(deck)].reshape(-1, size)[:count]


def _quotas(labels: list[Any], per_class: Mapping[Any, int]) -> Index:
    labels = [label.item() if getattr(label, "ndim", None) == 0 else label for label in labels]
    if unknown := [label for label in per_class if label not in labels]:
        raise ValueError(f"no row has the label {unknown[0]!r}. Choose from {abridged(labels)}.")
    quotas = np.array([at_least(0, per_class.get(label, 0), "a quota") for label in labels])
    if not quotas.any():
        raise ValueError("per_class gives no class any rows. Give one a quota of at least 1.")
    return quotas
