"""Looking at a batch, and checkpoints at awkward moments."""

from itertools import chain, islice

import pytest
import torch

import toys
from tests.support import plain

STREAM = toys.shuffle(toys.stream([range(0, 9), range(9, 20)], iter), buffer=6)
KINDS = {
    "view": lambda **options: toys.batches(range(20), 2, shuffle=True, seed=0, **options),
    "stream": lambda **options: toys.batches(STREAM, 2, seed=0, **options),
}
pytestmark = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def epochs(loader, count=2):
    return [plain(list(loader)) for _ in range(count)]


def restored(make, steps, **options):
    list(islice(first := make(**options), steps))
    (loader := make(**options)).load_state_dict(first.state_dict())
    return loader


def test_a_look_after_a_restore(make):
    loader, expected = restored(make, 3), epochs(make())
    assert [next(iter(loader)).tolist() for _ in range(3)] == [expected[0][3]] * 3
    assert epochs(loader) == [expected[0][3:], expected[1]]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}], ids=str)
def test_a_look_within_a_pass(make, options):
    loader, seen = make(**options), []
    for step, batch in enumerate(loader):
        seen.append(batch.tolist())
        if step in (0, 4, 9):
            state = loader.state_dict()
            next(iter(loader))
            assert loader.state_dict() == state
    assert [seen, plain(list(loader))] == epochs(make())


def test_a_loop_of_looks_moves_on(make):
    loader = make()
    assert len({tuple(next(iter(loader)).tolist()) for _ in range(30)}) > 15


def test_a_loop_of_looks_is_refused_where_it_would_lose_rows(make):
    for loader, steps in (restored(make, 3), 7), (make(shard=(0, 2)), 5):
        with pytest.raises(RuntimeError, match=r"call iter\(loader\) once"):
            for _ in range(30):
                next(iter(loader))
        assert len(list(loader)) == steps


def test_a_checkpoint_on_the_last_batch(make):
    expected = epochs(make(), 3)
    loader = restored(make, 10)
    for epoch, batches in enumerate([[], *expected[1:]]):
        loader.set_epoch(epoch)
        assert plain(list(loader)) == batches
    loader = restored(make, 10)
    assert list(chain(*epochs(loader)))[:10] == expected[1]
    loader.set_epoch(0)
    assert epochs(loader, 1) == expected[:1]


def test_a_state_is_plain_enough_for_torch_load(make, tmp_path):
    torch.save(restored(make, 3).state_dict(), tmp_path / "state.pt")
    (loader := make()).load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    assert epochs(loader, 1) == [epochs(make())[0][3:]]
    with pytest.raises(ValueError, match="Upgrade toys"):
        loader.load_state_dict(loader.state_dict() | {"version": 99})
