import random

import numpy as np
import pandas as pd
import pytest

import toys
from tests.support import Foreign, plain, sources, told
from toys.transforms import Vocab

TEXTS = [("a b c", 0), ("", 1), ("d", 2), ("e f", 3)]
WORDS = [("a", 0), ("b", 0), ("c", 0), ("d", 2), ("e", 3), ("f", 3)]


@pytest.mark.parametrize("ds", [*sources(TEXTS), toys.stream([TEXTS[:2], TEXTS[2:]], iter)])
def test_many_one_or_none(ds):
    assert list(toys.flat_map(ds, lambda row: ((w, row[1]) for w in row[0].split()))) == WORDS
    assert list(toys.flat_map(ds, str.split, column=0)) == WORDS
    assert list(toys.flat_map(ds, lambda _: [])) == []


def test_it_runs_once_and_keeps_each_piece_of_a_refilled_buffer():
    def chunks(n):
        buffer = np.zeros(2, int)
        for buffer[:] in range(n):
            yield buffer

    source = Foreign([2, 1])
    pieces = toys.flat_map(source, chunks)
    assert plain(list(pieces)) == plain(list(pieces)) == [[[0, 0]], [[1, 1]], [[0, 0]]]
    assert source.asked == [0, 1]


def test_the_other_columns_keep_their_names_and_classes():
    frame = pd.DataFrame({"text": ["a b", "c"], "label": ["x", "y"]})
    words = toys.flat_map(
        toys.map(frame, Vocab.labels(["x", "y"]), column=1), str.split, column="text"
    )
    assert toys.names(words) == ("text", "label")
    with pytest.raises(ValueError, match="class 0"):
        toys.concat(words, toys.map(frame[1:], Vocab.labels(["y"]), column=1))


def test_pieces_stay_on_one_side():
    pieces = toys.flat_map(range(20), lambda n: [(n, k) for k in range(3)])
    train, test = toys.split(pieces, 0.5)
    assert len(train) == 30 and not {n for n, _ in train} & {n for n, _ in test}
    streamed = toys.cache(toys.flat_map(toys.stream([20], range), lambda n: [n, n]))
    with pytest.raises(ValueError, match="after flat_map"):
        toys.split(streamed, 0.5)


def test_a_random_function_needs_a_seed():
    def some(n):
        return [n] * random.randrange(3)

    with pytest.raises(ValueError, match="pass seed="):
        toys.flat_map(range(20), some)
    assert list(toys.flat_map(range(20), some, seed=1)) == list(
        toys.flat_map(range(20), some, seed=1)
    )
    stream = toys.flat_map(toys.stream([20], range), some)
    assert plain(list(toys.batches(stream, 99, seed=0))) == plain(
        list(toys.batches(stream, 99, seed=0))
    )


@pytest.mark.parametrize("result", ["text", {"a": 1}, None, 3])
def test_one_value_is_refused_with_its_row(result):
    with pytest.raises(TypeError) as caught:
        toys.flat_map(range(3), lambda n: result if n == 2 else [n])
    assert "Yield them" in told(caught.value) and "row 2" in told(caught.value)
