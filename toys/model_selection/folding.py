"""``folds``, and the row numbers that any ``cv`` argument stands for."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier

from toys.core.checks import at_least
from toys.core.limits import check_listable
from toys.core.randomness import as_seed
from toys.core.selections import as_index, as_selection
from toys.estimators.data import targets
from toys.node import Node
from toys.ops.codes import per_row
from toys.ops.leaks import Reuse, merged_groups
from toys.ops.map import without_augment
from toys.ops.mix import apportion
from toys.ops.subset import taken
from toys.ops.timeline import Timeline
from toys.sources import adapt
from toys.view import View

Fold = tuple[View, View]

_SPLITTERS = {
    (False, False): model_selection.KFold,
    (True, False): model_selection.StratifiedKFold,
    (False, True): model_selection.GroupKFold,
    (True, True): model_selection.StratifiedGroupKFold,
}


def folds(
    ds: Any, k: int = 5, *, seed: int = 0, stratify: Any = None, groups: Any = None, by: Any = None
) -> Iterator[Fold]:
    """Yield ``k`` (train, test) views; each row is tested once, in a fold chosen at random.

    Copies of a row stay on one side, and test rows are not augmented.

    :param ds: the dataset.
    :param k: how many folds.
    :param seed: decides the random choice.
    :param stratify: a column, or one value per row, as in :func:`toys.split`.
    :param groups: likewise.
    :param by: likewise, such as a time. The folds then walk forward: the rows are cut into ``k +
        1`` periods, and each but the first is tested after training on all before it.

    >>> [(len(train), len(test)) for train, test in toys.model_selection.folds(range(7), 3)]
    [(4, 3), (5, 2), (5, 2)]
    """
    node, k = adapt(ds), at_least(2, k, "the number of folds")
    check_listable(node.length, "folds")
    if by is not None:
        return _walking_forward(node, k, by, stratify, groups)
    kind = _SPLITTERS[stratify is not None, groups is not None]
    splitter = kind(k, shuffle=True, random_state=as_seed(seed) % 2**32)
    classes = None if stratify is None else per_row(node, stratify, "stratify")
    return _split_by(splitter, node, classes, groups)


def _walking_forward(node: Node, k: int, by: Any, stratify: Any, groups: Any) -> Iterator[Fold]:
    reuse = Reuse(node, "choice of folds", is_random=False, has_groups=groups is not None)
    counts = apportion(node.length, np.ones(k + 1)).clip(1)
    timeline = Timeline(node, by, stratify)
    periods = timeline.cut(counts, reuse.copies, groups)
    trains = (np.concatenate(periods[:n]) for n in range(1, k + 1))
    pairs = ((a, timeline.after(b, a)) for a, b in zip(trains, periods[1:], strict=True))
    return (
        (
            View(taken(node, train, "train")),
            View(without_augment(taken(node, reuse.apart(test, train, by_time=True), "test"))),
        )
        for train, test in pairs
    )


def folds_for(estimator: Any, view: View, cv: Any, groups: Any, by: Any = None) -> Iterator[Fold]:
    """``cv`` is a number of folds, a scikit-learn splitter, or (train, test) pairs of rows."""
    if by is not None:
        if not isinstance(cv, Integral):
            raise TypeError("by= makes the folds itself. Give their number as cv.")
        return folds(view, int(cv), groups=groups, by=by)
    if isinstance(cv, Integral):
        return folds(
            view, int(cv), stratify=-1 if is_classifier(estimator) else None, groups=groups
        )
    y = targets(view) if estimator.supervised else None
    return _split_by(model_selection.check_cv(cv), adapt(view), y, groups)


def _split_by(splitter: Any, node: Node, y: Any, groups: Any) -> Iterator[Fold]:
    is_random = getattr(splitter, "shuffle", hasattr(splitter, "random_state"))
    reuse = Reuse(node, "choice of folds", is_random=is_random, has_groups=groups is not None)
    if groups is not None:
        groups = merged_groups(per_row(node, groups, "groups", ordered=True), reuse.copies)
    return (
        (
            View(_part(node, train, "train", groups)),
            View(without_augment(_part(node, reuse.apart(test, train), "test", groups))),
        )
        for train, test in _pairs(splitter, node.length, y, groups, reuse)
    )


def _pairs(
    splitter: Any, length: int, y: Any, groups: Any, reuse: Reuse
) -> Iterator[tuple[Any, Any]]:
    """The (train, test) rows of each fold, with all the copies of a row on one side."""
    copies = reuse.copies
    # These have their row numbers already, so the copies of a test row can only leave train.
    is_fixed = isinstance(getattr(splitter, "cv", None), list) or hasattr(splitter, "test_fold")
    if copies is None or is_fixed:
        for pair in splitter.split(np.empty((length, 0)), y, groups):
            train, test = (as_index(as_selection(rows, length)) for rows in pair)
            yield train if copies is None else train[~np.isin(copies[train], copies[test])], test
        return
    firsts = reuse.representatives()
    y, groups = (None if each is None else each[firsts] for each in (y, groups))
    for train, test in splitter.split(np.empty((len(firsts), 0)), y, groups):
        sides = (np.flatnonzero(np.isin(copies, copies[firsts[rows]])) for rows in (train, test))
        yield next(sides), next(sides)


def _part(node: Node, rows: Any, label: str, groups: Any) -> Node:
    steps = np.diff(rows)
    is_sample = (steps < 0).any() if groups is not None else (steps != 1).any()
    return taken(node, rows, label, sample=bool(is_sample))
