"""``folds``, and the row numbers that any ``cv`` argument stands for."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier

from toys.core.checks import at_least
from toys.core.randomness import as_seed
from toys.core.selections import as_selection
from toys.estimators.data import targets
from toys.ops.split import per_row, refuse_leak
from toys.ops.subset import taken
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
    ds: Any, k: int = 5, *, seed: int = 0, stratify: Any = None, groups: Any = None
) -> Iterator[Fold]:
    """Yield ``k`` (train, test) views; each row is tested once, in a fold chosen at random.

    ``stratify`` and ``groups`` take a column or one value per row, as in :func:`toys.split`.

    >>> [(len(train), len(test)) for train, test in toys.model_selection.folds(range(7), 3)]
    [(4, 3), (5, 2), (5, 2)]
    """
    view = View(adapt(ds))
    k = at_least(2, k, "the number of folds")
    kind = _SPLITTERS[stratify is not None, groups is not None]
    splitter = kind(k, shuffle=True, random_state=as_seed(seed) % 2**32)
    classes = None if stratify is None else per_row(view._node, stratify, "stratify")
    return _split_by(splitter, view, classes, groups)


def folds_for(estimator: Any, view: View, cv: Any, groups: Any) -> Iterator[Fold]:
    """``cv`` is a number of folds, a scikit-learn splitter, or (train, test) pairs of rows."""
    if isinstance(cv, Integral):
        return folds(
            view, int(cv), stratify=-1 if is_classifier(estimator) else None, groups=groups
        )
    y = targets(view) if estimator.supervised else None
    return _split_by(model_selection.check_cv(cv), view, y, groups)


def _split_by(splitter: Any, view: View, y: Any, groups: Any) -> Iterator[Fold]:
    if groups is not None:
        groups = per_row(view._node, groups, "groups")
    elif getattr(splitter, "shuffle", hasattr(splitter, "random_state")):
        refuse_leak(view._node, "choice of folds")
    pairs = splitter.split(np.empty((len(view), 0)), y, groups)
    return ((_rows(view, a, "train"), _rows(view, b, "test")) for a, b in pairs)


def _rows(view: View, rows: Any, label: str) -> View:
    return View(taken(view._node, as_selection(rows, len(view)), label))
