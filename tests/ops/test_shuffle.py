import pytest

import toys
from tests.support import generator_states, plain


def test_seeded_orders_are_pinned():
    before = generator_states()
    assert list(toys.shuffle(range(8))) == [5, 1, 6, 4, 7, 2, 3, 0]
    assert list(toys.mix("abc", "XY")) == ["a", "X", "b", "c", "Y"]
    assert [list(part) for part in toys.split(range(6), [4, 2])] == [[5, 3, 0, 4], [1, 2]]
    assert list(toys.shuffle(range(8), seed=1)) != list(toys.shuffle(range(8)))
    assert generator_states() == before


def test_a_hinted_sampler_is_lost_with_the_row_numbers():
    ds = toys.hint(range(4), sampler=[0], batch_size=2)
    for view in (toys.shuffle(ds), toys.repeat(ds, 2), toys.windows(ds, 2), toys.mix(ds)):
        assert view.hints["batch_size"] == 2
        with pytest.raises(ValueError, match="sampler"):
            toys.batches(view)
    assert plain(list(toys.batches(toys.map(ds, float)))) == [[0]]
