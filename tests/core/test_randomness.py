"""The generators of devices."""

import pytest
import torch

from tests.gpu import in_a_new_process
from tests.support import needs_cuda
from toys.core.randomness import generators_kept


@pytest.mark.parametrize("backend", [torch.cuda, torch.xpu], ids=["cuda", "xpu"])
def test_a_queued_seed_is_kept(backend, monkeypatch):
    monkeypatch.setattr(backend, "is_initialized", lambda: False)
    monkeypatch.setattr(backend, "_lazy_seed_tracker", queue := torch._utils._LazySeedTracker())
    torch.manual_seed(1)
    before = list(queue.get_calls())
    with generators_kept():
        torch.manual_seed(2)
        assert queue.get_calls() != before
    assert queue.get_calls() == before


def test_the_generator_of_mps_is_kept(monkeypatch):
    generator = torch.Generator()
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    monkeypatch.setattr(torch.mps, "_default_mps_generator", generator)
    with generators_kept():
        generator.manual_seed(2)
    assert generator.initial_seed() == torch.Generator().initial_seed()


@needs_cuda
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_fit_before_cuda_starts_keeps_its_seed(device):
    in_a_new_process(f"""
        torch.manual_seed(1)
        module = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Dropout())
        fit = toys.supervised.GradientDescentRegressor(module, device="{device}", random_state=2)
        first = fit(np.arange(9.0), np.arange(9.0)).history_
        assert torch.cuda.is_initialized() == {device == "cuda"}
        drawn = torch.rand(4, device="cuda")
        assert fit(np.arange(9.0), np.arange(9.0)).history_ == first
        torch.manual_seed(1)
        assert torch.equal(drawn, torch.rand(4, device="cuda"))
    """)
