"""Settings for the tests and for the examples in docstrings and docs."""

import multiprocessing
import os

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

import toys
from tests.servers import ENVIRONMENT

# Workers start in Python's default way, but would each take seconds to import these.
_PRELOADED = "toys.testing toys.supervised torch._dynamo tests.leaves tests.support"
multiprocessing.set_forkserver_preload(_PRELOADED.split())

_SHARED = {
    "deadline": None,
    "database": None,
    "suppress_health_check": [HealthCheck.too_slow],
    "report_multiple_bugs": False,  # Shrinking each of them takes minutes.
}
settings.register_profile("quick", derandomize=True, max_examples=100, **_SHARED)
settings.register_profile("long", derandomize=False, max_examples=3000, print_blob=True, **_SHARED)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, torch=torch, toys=toys)


@pytest.fixture(autouse=True, scope="session")
def _own_disk_cache_and_no_cloud(tmp_path_factory):
    os.environ["TOYS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.update(ENVIRONMENT)


def pytest_collection_modifyitems(items):
    """CUDA's tests come last: once it has started, toys spawns the workers that others fork."""
    items.sort(key=lambda item: item.get_closest_marker("cuda") is not None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: needs a GPU, and skips without one")
    # Doctest looks for a class in the module that it names, and these are not found there.
    toys.__test__ = {"Model": toys.Model, "BaseEstimator": toys.BaseEstimator}
    toys.__test__["labels"] = toys.transforms.Vocab.labels.__doc__
