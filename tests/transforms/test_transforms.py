import json
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import toys
from tests.support import assert_identical, plain, told
from toys.blocks.infer import block_of, list_as_array
from toys.collate import List, Pad
from toys.transforms import Clip, OneHot, Vocab

TEXTS = ["b a c a", "d b a", ""]
TOKENS = [text.split() for text in TEXTS]
WORDS = Vocab([["to", "be", "to"]])
IDS = [[1, 2, 0], [3], []]


@given(st.permutations(TOKENS))
def test_ids_go_by_count_then_by_token(sequences):
    vocab = Vocab(iter(sequences))
    assert list(vocab) == ["<pad>", "<unk>", "a", "b", "c", "d"]
    assert vocab == Vocab(Counter("dcbbaaa")) == Vocab(["dcbb", "aaa"]) != Vocab(["a"])


def test_limits_and_reserved_tokens():
    assert list(Vocab(TOKENS, min_count=2))[2:] == ["a", "b"]
    assert list(Vocab(TOKENS, max_size=3)) == ["<pad>", "<unk>", "a"]
    vocab = Vocab([["?", "?", "x", "<s>"]], specials=["<s>"], pad="_", unknown="?")
    assert list(vocab) == ["_", "?", "<s>", "x"]
    assert (vocab.pad_id, vocab.unknown_id, vocab["x"], vocab["y"]) == (0, 1, 3, 1)
    assert "x" in vocab and "y" not in vocab


def test_encoding_and_decoding():
    assert_identical(WORDS(["be", "not", "to"]), np.array([3, 1, 2]))
    assert_identical(WORDS([]), np.empty(0, np.int64))
    assert WORDS(("to", "be")).tolist() == WORDS(np.array(["to", "be"], object)).tolist() == [2, 3]
    assert WORDS.decode(torch.tensor([[2, 3], [1, 0]])) == [["to", "be"], ["<unk>", "<pad>"]]
    assert WORDS.decode([np.array([2]), []]) == [["to"], []]
    assert WORDS.decode(np.int64(3)) == "be"


def test_tensors_of_tokens_count_by_value():
    vocab = Vocab([torch.tensor([70, 50, 70]), np.array([50, 70])])
    assert_identical(vocab(torch.tensor([50, 70, 9])), torch.tensor([3, 2, 1]))


def test_a_vocabulary_from_a_dataset():
    named = toys.columns(text=TOKENS, y=[0, 1, 0])
    for ds in toys.map(TEXTS, str.split), toys.select(named, "text"), toys.subset(TOKENS, [0, 1]):
        assert Vocab(ds) == Vocab(TOKENS)
    assert Vocab(toys.columns(["ab", "a"])) == Vocab(["ab", "a"])
    assert list(Vocab.labels(toys.select(named, "y"))) == [0, 1]
    assert list(Vocab.labels(toys.columns(["b", "a"]))) == ["a", "b"]
    with pytest.raises(ValueError, match=r"one column.*toys.select"):
        Vocab(named)


def test_a_frame_is_read_by_rows():
    frame = pytest.importorskip("pandas").DataFrame({"text": TOKENS, "y": ["b", "a", "b"]})
    assert Vocab(frame[["text"]]) == Vocab(frame["text"]) == Vocab(TOKENS)
    assert list(Vocab.labels(frame[["y"]])) == list(Vocab.labels(frame["y"])) == ["a", "b"]


def test_labels_are_whole_values_from_zero():
    labels = Vocab.labels(np.array(["pos", "neg", "pos"]))
    assert (labels("neg"), labels("pos"), len(labels), labels.decode(1)) == (0, 1, 2, "pos")
    assert labels(["pos", "neg"]).tolist() == [1, 0]
    assert Vocab.labels(torch.tensor([10, 9]))(torch.tensor(10)) == 1
    assert Vocab.labels([("a", 2), ("a", 1), None])(("a", 2)) == 1


@pytest.mark.parametrize(
    "vocab",
    [
        Vocab(["añ\udc80"], specials=["<s>"]),
        Vocab([[("a", "b"), "c", 1, "1"]]),
        Vocab.labels(np.array([3, 1])),
    ],
)
def test_a_vocabulary_survives_json_and_pickle(vocab, tmp_path):
    vocab.save(tmp_path / "vocab.json")
    assert len(json.loads((tmp_path / "vocab.json").read_text())["tokens"]) == len(vocab)
    for again in Vocab.load(tmp_path / "vocab.json"), pickle.loads(pickle.dumps(vocab)):
        assert again == vocab and vars(again) == vars(vocab)
        assert again(list(vocab)).tolist() == list(range(len(vocab)))


def test_a_failed_save_or_load_says_so(tmp_path):
    path = tmp_path / "vocab.json"
    path.write_text("[]")
    with pytest.raises(TypeError, match="bytes"):
        Vocab([[b"a"]]).save(path)
    with pytest.raises(ValueError, match="holds no vocabulary"):
        Vocab.load(path)


def test_clip_and_one_hot():
    assert [Clip(2)(cell) for cell in ("abc", [1], (1, 2, 3))] == ["ab", [1], (1, 2)]
    assert Clip(2)(np.ones((5, 3))).shape == (2, 3)
    assert_identical(OneHot(3)(1), np.float32([0, 1, 0]))
    assert_identical(OneHot(2)([]), np.empty((0, 2), np.float32))
    ids = torch.tensor([[199, 0], [1, 150]], dtype=torch.uint8)
    assert_identical(OneHot(200)(ids), torch.nn.functional.one_hot(ids.long(), 200).float())


COLUMNS = [
    (Clip(2), IDS),
    (Clip(2), [[1, 2, 3], [4, 5, 6]]),
    (Clip(1), [torch.ones(3, 2), torch.ones(2, 5)]),
    (Clip(1), [torch.ones(3, 2), torch.zeros(3, 2)]),
    (OneHot(4), IDS),
    (OneHot(4), [3, 0]),
    (OneHot(4), [torch.tensor([1, 2]), torch.tensor([3])]),
    (OneHot(4), [torch.tensor(1), torch.tensor(3)]),
    (Vocab(TOKENS), TOKENS),
    (Vocab(TOKENS), TEXTS),
    (Vocab([[3, 2]]), IDS),
    (Vocab([[3, 2]]), [torch.tensor([3, 9]), torch.tensor([2, 3])]),
    (Vocab.labels(TEXTS), TEXTS),
    (Vocab.labels([5, 7]), [7, 5]),
    (Vocab.labels(range(4)), IDS),
]


@pytest.mark.parametrize(("transform", "cells"), COLUMNS)
def test_a_block_equals_its_cells(transform, cells):
    block = block_of(cells, lists=True).take(np.arange(len(cells))[::-1])
    expected = [list_as_array(transform(cell)) for cell in block]
    assert_identical(list(transform.on_block(block)), expected)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(("transform", "cells"), [*COLUMNS, (Clip(2), TOKENS), (Clip(2), TEXTS)])
def test_map_gives_each_cells_result(transform, cells, batched):
    expected = plain([transform(cell) for cell in cells])
    transform = pickle.loads(pickle.dumps(transform))
    for ds in (
        toys.map(
            toys.columns(x=cells, y=range(len(cells))), transform, column="x", batched=batched
        ),
        toys.map([{"x": cell} for cell in cells], transform, column="x", batched=batched),
        toys.map(toys.columns(x=cells), transform, batched=batched),
        toys.map([{"x": cell} for cell in cells], transform, batched=batched),
    ):
        assert plain([row["x"] for row in ds]) == expected
        (batch,) = toys.batches(ds, 9, collate_fn={"x": List()})
        assert plain(batch["x"]) == expected


def test_transforms_chain_over_rows_of_one_column():
    ds = toys.map(toys.map(toys.map(TEXTS, str.split), Vocab(TOKENS)), Clip(2))
    (batch,) = toys.batches(ds, 3, collate_fn=Pad(), num_workers=1)
    assert_identical(batch, torch.tensor([[3, 2], [5, 3], [0, 0]]))
    names = toys.map(toys.columns(["ab", "b"]), Vocab(["abb"]))
    assert plain(list(names)) == [[[3, 2]], [[2]]]


def test_an_object_array_is_a_batch_of_sequences():
    (cells,) = toys.arrays(toys.columns(IDS))
    assert plain(Clip(1)(cells)[:2].tolist()) == [[1], [3]]
    assert [cell.shape for cell in OneHot(4)(cells)] == [(3, 4), (1, 4), (0, 4)]


@pytest.mark.parametrize(
    ("transform", "cells", "message"),
    [
        (OneHot(3), [[0], [1, 3]], "from 0 to 2, but got 3"),
        (OneHot(3), [0, -1], "but got -1"),
        (OneHot(3), [0, "a"], "integer ids"),
        (Vocab.labels(["a"]), ["a", "b"], r"'b' is not one of the labels \['a'\]"),
        (WORDS, [["to"], "to be"], "Tokenise it first"),
        (WORDS, [["to"], None], "sequence of tokens"),
        (Clip(1), [[1], 2], "needs a sequence"),
    ],
)
def test_errors_name_the_row(transform, cells, message):
    ds = toys.map(toys.columns(x=cells), transform, column="x")
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        list(toys.batches(ds, 2, collate_fn=List()))
    assert "row 1 " in told(caught.value)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Vocab("some text"), "one string"),
        (lambda: Vocab({"text": TOKENS}), "count"),
        (lambda: Vocab([1, 2]), "Vocab.labels"),
        (lambda: Vocab([], max_size=1), "max_size"),
        (lambda: Vocab([], min_count=0), "min_count"),
        (lambda: Vocab([], specials=["<unk>"]), "must all differ"),
        (lambda: Vocab([], specials="<s>"), "specials"),
        (lambda: Vocab.labels([1.0, np.nan]), "NaN"),
        (lambda: WORDS.decode([-1]), "from 0 to 3"),
        (lambda: Clip(-1), "n must"),
        (lambda: OneHot(0), "n must"),
        (lambda: Clip(1)(([1, 2], 0)), "column="),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_hugging_face_tokenizer(workers):
    tokenizers = pytest.importorskip("tokenizers", "1.0")
    pieces = ["[PAD]", "[UNK]", "play", "##ing", "##ed", "it"]
    model = {
        "type": "WordPiece",
        "vocab": {piece: i for i, piece in enumerate(pieces)},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    described = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(described)).compile()
    ds = toys.columns(text=["playing it", "", "played chess, it"])
    ds = toys.map(ds, lambda text: tokenizer.encode(text).ids, column="text")
    ds = pickle.loads(pickle.dumps(toys.map(ds, Clip(4), column="text")))
    (batch,) = toys.batches(ds, 3, collate_fn={"text": Pad(lengths=True)}, num_workers=workers)
    expected = torch.tensor([[2, 3, 5, 0], [0, 0, 0, 0], [2, 4, 1, 1]]), torch.tensor([3, 0, 4])
    assert_identical(batch["text"], expected)


@pytest.mark.parametrize(("unknown", "ids"), [("?", [1, 2, 0, 2]), ("b", [1, 1, 0, 1])])
def test_unseen_labels_may_share_one(unknown, ids, tmp_path):
    labels = Vocab.labels(["b", "a", np.nan], unknown=unknown)
    labels.save(tmp_path / "labels.json")
    ds = toys.columns(["b", "z", "a", None])
    for each in labels, Vocab.load(tmp_path / "labels.json"), pickle.loads(pickle.dumps(labels)):
        assert each == labels != Vocab.labels(labels.tokens)
        assert toys.arrays(toys.map(ds, each))[0].tolist() == [each(x) for (x,) in ds] == ids
        assert each.decode(each(np.nan)) == unknown
