"""Estimators on a device."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from numpy.testing import assert_allclose
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import toys
from tests.gpu import waits_for_the_gpu
from tests.support import needs_cuda
from toys.estimators.ranks import pooled
from toys.model_selection import cross_validate
from toys.supervised import GradientDescentClassifier as Classifier
from toys.supervised import GradientDescentRegressor as Regressor
from toys.supervised import LeastSquares
from toys.supervised.schedules import Schedule
from toys.supervised.training import Training

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X @ [1, 2, 3] + 1
LABELS = np.where(Y > 1, "high", "low")
QUICK = {"lr": 0.01, "max_epochs": 10, "random_state": 0}


@contextmanager
def alone_in_a_group(backend):
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    try:
        yield
    finally:
        dist.destroy_process_group()


@needs_cuda
@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("module", [None, lambda: nn.Linear(3, 1)], ids=["default", "own"])
@pytest.mark.parametrize("kind, target", [(Regressor, Y), (Classifier, LABELS)], ids=["y", "label"])
def test_a_gpu_fits_as_the_cpu_does(kind, target, module, resident):
    expected = kind(module, validation=0.2, **QUICK)(X, target)
    data = torch.tensor(X, device="cuda") if resident else X
    model = kind(module, validation=0.2, device="cuda", **QUICK)(data, target)
    assert model(X).is_cuda
    assert_allclose(model.history_["loss"], expected.history_["loss"], rtol=1e-2)
    assert_allclose(model.score(data, target), expected.score(X, target), atol=0.01)


@needs_cuda
def test_least_squares_and_folds_take_columns_on_a_gpu():
    ds = toys.columns(torch.tensor(X, device="cuda"), torch.tensor(Y, device="cuda"))
    assert_allclose(LeastSquares()(ds).cuda().predict(X), Y)
    assert min(cross_validate(Regressor(device="cuda", **QUICK), ds, cv=2)["test_score"]) > 0.9


@needs_cuda
def test_a_fit_on_the_cpu_pins_nothing():
    torch.cuda.init()
    with mock.patch("torch.Tensor.pin_memory", side_effect=AssertionError):
        Regressor(device="cpu", **QUICK)(X, Y)


class WithoutFloat64(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        result = operation(*arguments, **named or {})
        assert not (torch.is_tensor(result) and result.is_cuda and result.dtype is torch.float64)
        return result


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("kind, target", [(Regressor, Y), (Classifier, LABELS)], ids=["y", "label"])
def test_a_device_without_float64(kind, target, device, monkeypatch):
    monkeypatch.setattr("toys.blocks.dense.WITHOUT_FLOAT64", (device,))
    with WithoutFloat64():
        model = kind(device=device, validation=0.1, **QUICK)(X, target)
        assert model.score(X, target) > 0.9
        assert model(X).dtype is model(X.tolist()).dtype is torch.float32
        kind(nn.Linear(3, 1), device=device, **QUICK)(X, target).predict(X)
    assert {each.dtype for each in model.state_dict().values()} == {torch.float32}


def test_ranks_pool_objects_from_their_own_gpu(monkeypatch):
    current = mock.MagicMock()
    monkeypatch.setattr(torch.cuda, "device", current)

    def gather(values, value):
        assert current().__enter__.call_count > current().__exit__.call_count
        raise ConnectionAbortedError

    monkeypatch.setattr(dist, "all_gather_object", gather)
    with alone_in_a_group("gloo"):
        for run in (
            lambda: Regressor(device="cuda:3", shard=True)(X, Y),
            lambda: pooled(int, 1, "cuda:3"),
        ):
            with pytest.raises(ConnectionAbortedError):
                run()
            assert current.call_args_list[0] == mock.call(torch.device("cuda:3"))
            current.reset_mock()


def watch_more_steps(monkeypatch, watch):
    """After each fit, call ``watch(work)`` with the steps of one more epoch. Lists its answers."""
    run, answers = Training.run, []

    def watched(self, *settings):
        history = run(self, *settings)
        answers.append(watch(lambda: list(self._steps(Schedule(None, self.optimizer, None)))))
        return history

    monkeypatch.setattr(Training, "run", watched)
    return answers


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        self.seen.append(operation)
        return operation(*arguments, **named or {})


def reads_a_value(work):
    """Whether it turns a tensor into a Python number, which on a GPU would wait."""
    # Two reads are on the CPU for any device: Adam's count of steps, and the epoch's one seed.
    with Operations() as operations, mock.patch.object(torch.optim.Adam, "step"):
        work()
    return operations.seen.count(torch.ops.aten._local_scalar_dense.default) > 1


@pytest.mark.parametrize(
    "backend, device, waits",
    [
        ("gloo", "cpu", reads_a_value),
        pytest.param("nccl", "cuda:0", waits_for_the_gpu, marks=needs_cuda),
    ],
    ids=["gloo", "nccl"],
)
@pytest.mark.parametrize("kind, target", [(Regressor, Y), (Classifier, LABELS)], ids=["y", "label"])
def test_a_sharded_step_does_not_wait(kind, target, backend, device, waits, monkeypatch):
    waited = watch_more_steps(monkeypatch, waits)
    with alone_in_a_group(backend):
        model = kind(device=device, shard=True, **QUICK)(X, target)
        assert model.score(X, target, shard=True) > 0.9
        assert_allclose(LeastSquares(shard=True)(X, Y).coef_, [1, 2, 3])
    assert waited == [False]
