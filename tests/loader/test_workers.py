"""Workers, threads, devices and the profile."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import toys
from tests.support import (
    Failing,
    Foreign,
    assert_identical,
    generator_states,
    needs_cuda,
    plain,
    told,
)
from tests.test_laws import run
from toys.collate import Pack
from toys.loader.devices import one_ahead
from toys.samplers import SortedBucketSampler


class Slow(Foreign):
    def __init__(self, rows, seconds):
        super().__init__(rows)
        self.seconds = seconds

    def __getitem__(self, i):
        time.sleep(self.seconds)
        return super().__getitem__(i)


@dataclass
class Boxed:
    tensor: torch.Tensor


def python(code, **options):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize(
    "cell",
    [
        np.arange(6, dtype="uint8").reshape(2, 3),
        np.zeros((0, 2)),
        np.ones(200_000),
        torch.ones(2, dtype=torch.bfloat16),
        torch.ones(3, 2, dtype=torch.bool).T,
        {"a": (1.5, "x")},
    ],
    ids=lambda cell: str(getattr(cell, "shape", "dict")),
)
def test_batches_arrive_whole(cell):
    ds = Foreign([cell] * 3)
    assert_identical(list(toys.batches(ds, 2, num_workers=1)), list(DataLoader(ds, 2)))


def test_a_users_container_arrives_with_writable_tensors():
    loader = toys.batches(range(2), 2, num_workers=1, collate_fn=lambda r: Boxed(torch.tensor(r)))
    (box,) = loader
    assert box.tensor.add_(1).tolist() == [1, 2] and not box.tensor.is_shared()


def test_kept_batches_hold_no_file():
    code = (
        "import resource, toys; resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128));"
        "print(len(list(toys.batches(range(500), num_workers=1))))"
    )
    assert python(code).communicate(timeout=100)[0].strip() == "500"


class Particular(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")
        self.code = code


@pytest.mark.parametrize(
    "how", [{"num_workers": 1}, {"threads": 2}, {"num_workers": 1, "threads": 2}]
)
def test_an_error_arrives_with_its_type_and_row(how):
    epoch = iter(toys.batches(Failing(range(4), 2, partial(Particular, 7)), **how))
    assert [next(epoch).item(), next(epoch).item()] == [0, 1]
    with pytest.raises(Particular, match=r"^7: from") as caught:
        next(epoch)
    assert caught.value.code == 7 and "row 2 of Failing" in told(caught.value)
    assert plain(list(epoch)) == [[3]]


def holding_a_lock(_):
    return KeyError(threading.Lock())


def test_what_cannot_be_pickled_raises():
    with pytest.raises(TypeError, match="pickle"):
        list(toys.batches([1], num_workers=1, collate_fn=lambda rows: threading.Lock()))
    with pytest.raises(KeyError):
        list(toys.batches(Failing([1], 0, holding_a_lock), num_workers=1))


def test_a_killed_worker_raises():
    ds = toys.map(range(4), lambda i: os.kill(os.getpid(), signal.SIGKILL) if i == 2 else i)
    with pytest.raises(RuntimeError, match="worker") as caught:
        list(toys.batches(ds, num_workers=1))
    told(caught.value)


@pytest.mark.parametrize("how", [{"threads": 4}, {"num_workers": 2}, {"threads": 2, "seed": 0}])
def test_breaking_out_leaves_no_thread(how):
    gc.collect()
    before = set(threading.enumerate())
    for _ in toys.batches(Slow(range(100), 0.001), **how):
        break
    for thread in set(threading.enumerate()) - before:
        assert thread.name == "QueueFeederThread"  # multiprocessing's own, already told to end.
        thread.join(5)
        assert not thread.is_alive()


@pytest.mark.parametrize("how", ["threads=4", "num_workers=2"])
def test_ctrl_c(how):
    code = f"""
import time, toys
try:
    for _ in toys.batches(toys.map(range(10**6), lambda i: time.sleep(0.05) or i), {how}):
        print("running", flush=True)
except KeyboardInterrupt:
    print("stopped")
"""
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    process = python(code, start_new_session=True, preexec_fn=restore)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[0].endswith("stopped\n")


def private_kilobytes(_):
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_forked_workers_memory_stays_flat():
    ds = toys.columns([f"string number {i}" for i in range(10**6)])
    loader = toys.batches(ds, 10_000, shuffle=True, num_workers=1, collate_fn=private_kilobytes)
    sizes = list(loader)
    assert sizes[-1] - sizes[3] < 8_000  # The strings themselves would be 70 MB.


@pytest.mark.parametrize("stop", [None, 1, 3])
@pytest.mark.parametrize("extra", [{}, {"generator": 1}, {"generator": 1, "drop_last": True}])
def test_threads_give_the_stock_batches_and_draws(extra, stop):
    arguments = {"batch_size": 3, "shuffle": True, **extra}
    expected = run(DataLoader, Foreign(range(14)), arguments, stop)
    actual = run(toys.batches, Slow(range(14), 1e-4), {**arguments, "threads": 3}, stop)
    assert_identical(actual[0], expected[0])
    assert actual[1:] == expected[1:]


def test_threads_run_together_and_only_so_far_ahead():
    barrier = threading.Barrier(4, timeout=30)
    assert len(list(toys.batches(toys.map(range(8), lambda _: barrier.wait()), threads=4))) == 8
    source = Foreign(range(100))
    epoch = iter(toys.batches(source, threads=4))
    next(epoch)
    time.sleep(0.1)
    assert len(source.asked) == 5


def test_threads_keep_the_grad_mode():
    ds = toys.map([0], lambda _: torch.is_grad_enabled())
    with torch.no_grad():
        assert plain(list(toys.batches(ds, threads=1))) == [[False]]


class Counting(IterableDataset):
    def __iter__(self):
        return iter(range(3))


@pytest.mark.parametrize("how", [{}, {"threads": 2}, {"num_workers": 1}, {"seed": 0}], ids=str)
def test_device(how):
    ds = toys.columns(x=np.ones((3, 2)), name=list("abc"), ids=[[1], [2, 3], [4]])
    loader = toys.batches(ds, 2, device="meta", collate_fn={"ids": Pack()}, **how)
    rebuilt = DataLoader(
        loader.dataset, 2, collate_fn=loader.collate_fn, num_workers=loader.num_workers
    )
    for batch in (next(iter(loader)), next(iter(rebuilt))):
        assert batch["x"].is_meta and batch["x"].shape == (2, 2) and batch["name"] == ["a", "b"]
        assert batch["ids"].data.is_meta and batch["ids"].batch_sizes.is_cpu


def test_device_for_other_sources():
    assert all(batch.is_meta for batch in toys.batches(Counting(), 2, device="meta"))
    there = toys.columns(torch.ones(4, 2, device="meta"))
    assert next(iter(toys.batches(toys.concat(there, there), 5, shuffle=True)))[0].is_meta


def test_copies_start_one_batch_ahead_and_errors_keep_their_place():
    started = []
    batches = iter(toys.batches(Failing(range(4), 2, KeyError)))
    ahead = one_ahead(batches, lambda batch: started.append(batch.item()) or batch.item)
    assert next(ahead)() == 0 and started == [0, 1]
    assert next(ahead)() == 1
    with pytest.raises(KeyError):
        next(ahead)()
    assert [finish() for finish in ahead] == [3]


@needs_cuda
@pytest.mark.parametrize("how", [{}, {"threads": 2}, {"num_workers": 2}], ids=str)
def test_cuda(how):
    X = torch.randn(4096, 1024)
    loader = toys.batches(toys.columns(X, np.arange(4096)), 256, shuffle=True, device="cuda", **how)
    on_gpu = X.cuda()
    assert all(torch.equal(x, on_gpu[i]) for x, i in loader)
    assert all(
        torch.equal(x, on_gpu[i]) for x, i in toys.batches(toys.columns(on_gpu, range(4096)), 99)
    )


def test_the_profiles_advice_removes_the_wait():
    ds = Slow(range(400), 0.02)
    alone = toys.profile(toys.batches(ds, 2), step=0.015, batches=10)
    # Sleeping overshoots on a busy machine, so the bounds are wide above.
    assert 0.04 <= alone.prepare < 0.08 and 0.55 < alone.waiting < 0.85
    assert alone.workers in (2, 3, 4) and f"num_workers={alone.workers}" in repr(alone)
    fed = toys.profile(toys.batches(ds, 2, num_workers=alone.workers), lambda _: time.sleep(0.015))
    assert fed.waiting < alone.waiting / 2
    labels = [label.get_text() for label in fed.plot().axes[0].get_yticklabels()]
    assert labels[0] == "preparing 1" and labels[-2:] == ["waiting", "training"]


def test_the_profile_says_when_no_worker_would_help():
    loader = toys.batches(np.zeros((100, 4)), 10)
    assert toys.profile(loader, 0.02, batches=4).workers == 0
    assert toys.profile(loader).workers is None


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: {"shuffle": True},
        lambda: {"shuffle": True, "seed": 0, "num_workers": 1, "persistent_workers": True},
        lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(0)},
        lambda: {"batch_sampler": SortedBucketSampler([1] * 30, 2, shuffle=True)},
    ],
)
def test_profiling_leaves_the_loader_as_it_was(arguments):
    runs = []
    for profiled in (False, True):
        torch.manual_seed(0)
        loader = toys.batches(
            toys.augment(range(30), lambda i, rng: i + rng.random()), **arguments()
        )
        if profiled:
            before = generator_states()
            toys.profile(loader, lambda batch: torch.rand(1))
            assert generator_states() == before
        runs.append(plain(list(loader)))
    assert runs[0] == runs[1]


def test_device_reaches_into_a_dataclass():
    (box,) = toys.batches([1], device="meta", collate_fn=lambda rows: Boxed(torch.tensor(rows)))
    assert box.tensor.is_meta
