"""Random code that knows nothing of toys, under ``seed=``."""

import signal
import subprocess
import sys
import threading
import time
from itertools import chain, islice

import pytest
import torch
from accelerate import Accelerator
from torchvision.transforms import v2

import toys
from tests.support import Noisy, generator_states, plain, seed_all
from toys.core.generators import GLOBALS

IMAGES = torch.arange(12 * 64.0).reshape(12, 1, 8, 8)
CROP = v2.Compose([v2.RandomCrop(3), v2.RandomHorizontalFlip()])


class Wrapper:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, i):
        return self.rows[i]


def shaken(rows):
    return torch.tensor(rows) + torch.rand(len(rows))


CASES = {
    "map": (toys.map(IMAGES, CROP), None),
    "augment": (toys.augment(toys.columns(IMAGES, range(12)), CROP, column=0), None),
    "class": (Noisy(range(12)), None),
    "subset": (torch.utils.data.Subset(Noisy(range(20)), range(12)), None),
    "wrapped augment": (Wrapper(toys.augment(range(12), lambda _, rng: rng.random())), None),
    "collate_fn": (list(range(12)), shaken),
    "collator": (toys.columns(range(12)), {0: shaken}),
}
cases = pytest.mark.parametrize(("ds", "collate_fn"), CASES.values(), ids=CASES)


def epochs(loader):
    return [plain(list(loader)) for _ in range(2)]


@cases
def test_the_same_for_any_workers_and_after_a_resume(ds, collate_fn):
    def make(seed=0, **options):
        return toys.batches(ds, 3, seed=seed, collate_fn=collate_fn, **options)

    before, expected = generator_states(), epochs(make())
    assert generator_states() == before
    assert expected[0] != expected[1] and expected != epochs(make(1))
    seed_all(5)
    assert epochs(make(num_workers=1)) == expected
    assert epochs(make(num_workers=2, persistent_workers=True)) == expected
    assert epochs(Accelerator(cpu=True).prepare(make())) == expected
    assert [epochs(make(shard=(1, 2)))[0][1]] == expected[0][3:]
    list(islice(first := make(num_workers=2), 2))
    (resumed := make()).load_state_dict(first.state_dict())
    assert epochs(resumed) == [expected[0][2:], expected[1]]


def test_spawned_workers():
    ds, collate_fn = CASES["collate_fn"]
    options = {"seed": 0, "collate_fn": lambda rows: collate_fn(rows)}
    spawned = toys.batches(ds, 3, num_workers=1, multiprocessing_context="spawn", **options)
    assert plain(list(spawned)) == plain(list(toys.batches(ds, 3, **options)))


def test_ranks_draw_apart():
    same_rows = toys.map(range(12), lambda _: torch.rand(()))
    ranks = [torch.cat(list(toys.batches(same_rows, 2, seed=0, shard=(r, 3)))) for r in range(3)]
    assert len(torch.cat(ranks).unique()) == 12


@pytest.mark.parametrize("workers", [0, 1])
def test_without_a_seed_a_sharded_loader_draws_as_torch_does(workers):
    def crops(seed):
        torch.manual_seed(seed)
        return plain(list(toys.batches(CASES["map"][0], 3, shard=(0, 2), num_workers=workers)))

    assert crops(1) == crops(1) != crops(2)


def test_arrays_pay_nothing(monkeypatch):
    monkeypatch.setattr(GLOBALS, "handles", None)
    ds = toys.map(toys.columns([[1, 2], [3]], [0, 1]), toys.transforms.Clip(1), column=0)
    assert len(list(toys.batches(ds, seed=0, collate_fn={0: toys.collate.Pad()}))) == 2


@pytest.mark.parametrize(
    ("fn", "gets_one"),
    [
        (lambda x: x, False),
        (lambda *given: given[-1], False),
        (v2.Identity(), False),
        (float, False),
        (lambda x, *, scale=2: scale * 0.5, False),
        (lambda x, generator: generator.random(), True),
        (lambda x, rng=None: rng.random(), True),
        (lambda x, *, rng: rng.random(), True),
    ],
)
def test_augment_passes_a_generator_only_to_a_function_that_names_one(fn, gets_one):
    ds = toys.augment(toys.columns([1.0]), fn, column=0)
    values = [ds[0][0], next(iter(toys.batches(ds, seed=0)))[0].item()]
    assert (values != [1, 1]) == gets_one and set(map(type, values)) == {float}


@cases
@pytest.mark.parametrize("workers", [0, 1])
def test_threads_refuse_global_draws(ds, collate_fn, workers):
    options = {"threads": 2, "num_workers": workers, "collate_fn": collate_fn}
    with pytest.raises(RuntimeError, match="num_workers"):
        list(toys.batches(ds, 3, seed=0, **options))
    assert len(list(toys.batches(ds, 3, **options))) == 4


def test_threads_do_not_mind_draws_in_the_loop_or_on_other_threads():
    drawn = threading.Event()

    def read(i):
        if i == 4 and not drawn.is_set():  # As a library's retry might.
            drawn.set()
            torch.rand(())
        time.sleep(0.001)
        return i

    loader = toys.batches(toys.map(range(20), read), 2, seed=0, threads=2)
    assert [i for batch in loader for i in (batch + torch.rand(()).int()).tolist()] == [*range(20)]


def test_a_timeout_under_threads():
    done = threading.Event()
    with pytest.raises(RuntimeError, match=r"timed out after 0\.1 seconds"):
        list(toys.batches(toys.map([60], done.wait), threads=1, timeout=0.1))
    done.set()


@pytest.mark.skipif(sys.platform != "linux", reason="sends a signal to forked workers' parent")
@pytest.mark.parametrize(
    "call", ["list(toys.batches(ds, 2, threads=2))", "toys.cache(ds, num_workers=2)"]
)
def test_ctrl_c_does_not_wait_for_slow_rows(call):
    # A shell's background job ignores the signal, and so would its children.
    code = "import signal, time, toys\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    code += "ds = toys.map(range(9), lambda _: (print(flush=True), time.sleep(3600)))"
    command = [sys.executable, "-c", f"{code}\n{call}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_tickets_are_plain_row_numbers():
    loader = toys.batches(Noisy(range(5)), 2, seed=0)
    assert list(chain(*loader.batch_sampler)) == list(range(5))
