"""scikit-learn's ``X`` and ``y`` as datasets."""

from typing import Any

import numpy as np
import scipy.sparse
import torch
from sklearn.base import is_classifier
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from toys.api import columns
from toys.api import zip as zip_datasets
from toys.blocks import Dense
from toys.sources import adapt, adapt_column, needs_view, recognise
from toys.streams import Stream
from toys.view import View


def as_dataset(
    estimator: Any, X: Any, y: Any, *, reset: bool, holds_target: bool = False
) -> View | Stream:
    if holds_target and y is not None:
        raise TypeError("y and target= both say what the target is. Give one of them.")
    if holds_target and not (isinstance(X, Stream) or hasattr(X, "columns")):
        X = View(adapt(X))
    features = as_features(estimator, X, reset=reset)
    if holds_target:  # A matrix is then its columns.
        return features if isinstance(X, Stream) else View(adapt(X))
    if not estimator.supervised or (y is None and _is_lazy(X)):
        return features
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    is_series = len(getattr(y, "shape", ())) == 1 and needs_view(y)
    if hasattr(y, "__array__") and not (is_series or isinstance(y, torch.Tensor)):
        y = _as_numpy(y)
        if y.shape[1:] == (1,) and is_classifier(estimator):
            y = column_or_1d(y, warn=True)
    return zip_datasets(features, columns(y))


def as_features(estimator: Any, X: Any, *, reset: bool) -> View | Stream:
    """A frame or a dataset keeps its columns; anything else is one."""
    if reset:
        for name in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(name, None)
    if isinstance(X, Stream):
        return X
    if _is_lazy(X) or hasattr(X, "columns"):
        node = adapt(X)
        if reset and hasattr(X, "columns"):
            validate_data(estimator, X, skip_check_array=True)
        return columns(node) if node.describe().container is np.ndarray else View(node)
    if isinstance(X, list | tuple):
        block = adapt_column(X).in_memory()
        if not isinstance(block, Dense):  # Texts, or sequences of different lengths.
            return columns(X) if X[:1] and not _is_mixed_table(X) else columns(np.array(X, object))
        X = block.array
    elif not (scipy.sparse.issparse(X) or (getattr(X, "ndim", 0) > 1 and recognise(X))):
        X = _as_numpy(X)
    if X.ndim == 1 and isinstance(X, np.ndarray) and X.dtype.kind in "OSUT":
        return columns(X)
    if X.ndim < 2 or 0 in X.shape:  # Let scikit-learn refuse it in its own words.
        check_array(X, accept_sparse=True, allow_nd=True, ensure_all_finite=False)
    if reset:
        estimator.n_features_in_ = X.shape[1]
    elif X.shape[1] != getattr(estimator, "n_features_in_", X.shape[1]):
        validate_data(estimator, X, reset=False, skip_check_array=True)
    return columns(X)


def indexed_like(X: Any, result: Any) -> Any:
    """A pandas frame that was made from another has its index, as in scikit-learn."""
    return result.set_axis(X.index) if hasattr(result, "iloc") and hasattr(X, "iloc") else result


def _is_lazy(X: Any) -> bool:
    return not (hasattr(X, "__array__") or isinstance(X, list | tuple) or scipy.sparse.issparse(X))


def _as_numpy(values: Any) -> Any:
    # asarray() would drop a mask, and uncover the values that stand for missing ones.
    return np.where(values.mask, np.nan, values) if np.ma.is_masked(values) else np.asarray(values)


def _is_mixed_table(X: Any) -> bool:
    """Whether a list holds equally long rows, of numbers beside strings, say."""
    return all(isinstance(row, list | tuple) and len(row) == len(X[0]) for row in X)
