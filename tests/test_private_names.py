"""Private names of other libraries whose loss toys would not notice, but be slow or wrong for.

The other private names that toys uses raise when they are missing, in the tests of their features.
"""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.metrics import log_loss, make_scorer
from torch.utils.data import BatchSampler

from toys.blocks.dense import _sparse_kernels
from toys.loader.frameworks import unwrapped
from toys.sources import frames, hdf5
from toys.sources.libraries import adapter_for
from toys.vision.known import is_untouched


def test_scipy_has_the_kernels_that_make_rows_dense():
    assert _sparse_kernels() is scipy.sparse._sparsetools


@pytest.mark.parametrize(
    ("dtype", "names"),
    [("category", {"_ndarray"}), ("Int64", {"_data", "_mask"}), ("int64[pyarrow]", {"_pa_array"})],
)
def test_pandas_keeps_values_where_the_search_for_leaks_looks(dtype, names):
    array = pd.array([1, None], dtype)
    assert {name for name in frames._BUFFERS if hasattr(array, name)} == names


def test_the_strings_of_h5py_are_recognized(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        strings = file.create_dataset("x", data=np.array([b"a"])).asstr()
        assert adapter_for(strings) is hdf5.strings_node


def test_a_scorer_tells_its_metric_and_what_it_asks_of_a_model():
    scorer = make_scorer(log_loss, response_method="predict_proba", labels=[0, 1])
    assert scorer._score_func is log_loss and scorer._response_method == "predict_proba"
    assert scorer._kwargs == {"labels": [0, 1]}


@pytest.mark.parametrize("register", ["register_forward_hook", "register_forward_pre_hook"])
def test_a_hook_on_a_transform_is_seen(register):
    transform = pytest.importorskip("torchvision.transforms.v2").RandomHorizontalFlip()
    assert is_untouched(transform)
    getattr(transform, register)(print)
    assert not is_untouched(transform)


def test_torch_tells_whether_the_generator_of_mps_can_be_read():
    assert torch.mps._is_in_bad_fork() is False


def test_the_batch_sampler_is_found_inside_that_of_lightning():
    overrides = pytest.importorskip("lightning.pytorch.overrides.distributed")
    own = BatchSampler(range(4), 2, drop_last=False)
    assert unwrapped(overrides._IndexBatchSamplerWrapper(own)) is own
