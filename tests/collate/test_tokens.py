import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import toys
from tests.support import assert_identical, plain
from toys.collate import Pad, Tokens
from toys.transforms import Clip

DOCS = [np.random.default_rng(n).integers(50, size=n).tolist() for n in (9, 3, 14, 2, 7, 5, 11, 6)]


def test_the_mask_comes_from_the_lengths_and_not_from_the_pad_id():
    batch = Tokens(9)([np.uint16([9, 9, 1]), np.uint16([2])])
    expected = {
        "input_ids": [[9, 9, 1], [2, 9, 9]],
        "attention_mask": [[1, 1, 1], [1, 0, 0]],
        "labels": [[9, 9, 1], [2, -100, -100]],
    }
    assert_identical(batch, {name: torch.tensor(cells) for name, cells in expected.items()})


def test_left_padding_predicts_nothing():
    assert plain(Tokens(9, side="left", round_to=2)([[1, 2, 3], [4, 5, 6, 7]])) == {
        "input_ids": [[9, 1, 2, 3], [4, 5, 6, 7]],
        "attention_mask": [[0, 1, 1, 1], [1, 1, 1, 1]],
        "labels": [[-100, -100, 2, 3], [4, 5, 6, 7]],
    }


def test_other_columns():
    rows = [
        {"input_ids": [1, 2, 0], "attention_mask": [1, 1, 0], "token_type_ids": [1, 1, 1], "id": 7},
        {"input_ids": [3], "attention_mask": [1], "token_type_ids": [1], "id": 8},
    ]
    batch = plain(Tokens(0)(rows))
    assert batch["labels"] == [[1, 2, -100], [3, -100, -100]] and batch["id"] == [7, 8]
    assert batch["token_type_ids"] == [[1, 1, 1], [1, 0, 0]]
    classes = Tokens(0)([{"input_ids": [1], "label": 1}, {"input_ids": [1, 2], "label": 0}])
    assert classes["labels"].tolist() == [1, 0] and "label" not in classes
    targets = Tokens(0)([{"input_ids": [1], "labels": [4]}, {"input_ids": [1], "labels": [4, 5]}])
    assert targets["labels"].tolist() == [[4, -100], [4, 5]]


def test_packed_rows():
    ids = [[1, 2], [3, 4, 5], [6]]
    ds = toys.columns(input_ids=ids, attention_mask=[[1] * len(each) for each in ids])
    (batch,) = toys.batches(packed := toys.pack(ds, 4), 2, collate_fn=Tokens(0))
    assert plain(batch) == {
        "input_ids": [[1, 2, 0, 0], [3, 4, 5, 6]],
        "position_ids": [[0, 1, 0, 1], [0, 1, 2, 0]],
        "labels": [[-100, 2, -100, -100], [-100, 4, 5, -100]],
        "use_cache": False,
    }
    assert plain(list(DataLoader(packed, 2, collate_fn=Tokens(0), num_workers=1))) == [plain(batch)]


def test_errors():
    with pytest.raises(TypeError, match="eos_token_id"):
        Tokens(None)
    with pytest.raises(ValueError, match="needs named columns"):
        Tokens(0)([([1, 2], [0, 1])])
    padded = toys.pack(toys.columns(input_ids=[[1, 0]], attention_mask=[[1, 0]]), 4)
    with pytest.raises(ValueError, match=r"row 0 is packed.*without padding"):
        list(toys.batches(padded, collate_fn=Tokens(0)))


@pytest.fixture
def model():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "n_embd": 16, "n_layer": 2, "n_head": 2, "initializer_range": 0.5}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).eval()


@pytest.mark.parametrize("is_packed", [True, False])
@torch.no_grad()
def test_the_loss_is_that_of_the_sequences_one_by_one(model, is_packed):
    alone = [model(torch.tensor([d]), labels=torch.tensor([d])).loss.item() for d in DOCS]
    expected = np.average(alone, weights=[len(doc) - 1 for doc in DOCS])
    ds = toys.columns(input_ids=DOCS)
    (batch,) = toys.batches(toys.pack(ds, 24) if is_packed else ds, 8, collate_fn=Tokens(0))
    batch = {name: value.to("cpu") for name, value in batch.items()}
    assert model(**batch).loss.item() == pytest.approx(expected, abs=1e-4)
    if is_packed:
        assert model(**batch | {"use_cache": True}).loss.item() != pytest.approx(expected, abs=1e-3)


def test_the_trainer_takes_it(model, tmp_path):
    from transformers import Trainer, TrainingArguments

    packed = toys.pack(toys.columns(input_ids=DOCS), 24)
    arguments = TrainingArguments(tmp_path, num_train_epochs=2, use_cpu=True, disable_tqdm=True)
    trainer = Trainer(model, arguments, Tokens(0), packed, packed)
    expected = model(**Tokens(0)(list(packed))).loss.item()
    assert trainer.evaluate()["eval_loss"] == pytest.approx(expected, abs=1e-4)
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < expected


def test_a_tokenizer_is_mapped_as_usual():
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.BertTokenizer(vocab={"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3})
    texts = toys.columns(text=["a a", "a", ""])
    expected = [[1, 3, 3, 2], [1, 3, 2], [1, 2]]
    for ds in (
        toys.map(texts, lambda b: tokenizer(b["text"]), batched=True),
        toys.map(["a a", "a", ""], tokenizer, batched=True),
    ):
        assert [plain(row["input_ids"]) for row in toys.cache(ds)] == expected
        (batch,) = toys.batches(ds, 3, collate_fn=Tokens(0))
        assert batch["attention_mask"].sum(1).tolist() == [4, 3, 2]


def test_a_batch_of_strings_still_works_as_an_array():
    def shout(words):
        words[words == "a"] = "b"
        words += "!"
        return np.where(np.isin(words, ["b!"]), words[::-1], words.reshape(words.shape))

    assert list(toys.map(["a", "c"], shout, batched=True)) == ["c!", "c!"]
    assert list(toys.filter(["a", "c"], lambda words: words != "a", batched=True)) == ["c"]


@pytest.mark.parametrize("make", [list, np.array, torch.tensor])
def test_the_end_of_a_sequence_can_be_kept(make):
    cells = [make([1, 2, 3]), make([4])]
    assert Pad(length=2, keep="end")(cells).tolist() == [[2, 3], [4, 0]]
    assert Pad(length=2, keep="end", side="left")(cells).tolist() == [[2, 3], [0, 4]]
    for ds in toys.columns(cells), toys.columns(np.array([[1, 2, 3]])):
        for n, expected in (2, [2, 3]), (0, []), (5, [1, 2, 3]):
            clipped = toys.map(ds, Clip(n, keep="end"))
            assert plain(clipped[0][0]) == plain(next(iter(clipped))[0]) == expected
    grid = [make([[1, 2], [3, 4]]), make([[5]])]
    assert Pad(axis=(0, 1), length=1, keep="end")(grid).tolist() == [[[4]], [[5]]]


@pytest.mark.parametrize("known", ["n", np.array, list, torch.tensor])
@pytest.mark.parametrize("budget", [{"batch_size": 3}, {"max_tokens": 20}])
def test_known_lengths_read_no_cell(known, budget):
    read, lengths = [], list(map(len, DOCS))
    cells = toys.map(range(8), lambda k: read.append(k) or DOCS[k])
    ds = toys.columns(ids=toys.map(toys.columns(range(8)), lambda r: cells[r[0]][0]), n=lengths)
    options = {"shuffle": True, "seed": 0, "collate_fn": {"ids": list}, **budget}
    loader = toys.batches(ds, bucket=known if known == "n" else known(lengths), **options)
    assert read == []
    measured = toys.batches(toys.columns(ids=DOCS, n=lengths), bucket="ids", **options)
    assert [b["n"].tolist() for b in loader] == [b["n"].tolist() for b in measured]


def test_known_lengths_are_checked():
    ds = toys.columns(ids=DOCS)
    with pytest.raises(ValueError, match="has 2 values but the dataset has 8 rows"):
        toys.batches(ds, 2, bucket=[0, 1])
    with pytest.raises(ValueError, match="must be integers"):
        toys.batches(ds, 2, bucket=np.ones(8))
    with pytest.raises(ValueError, match="no longer applies"):
        toys.batches(toys.hint(ds, bucket=np.arange(8))[::-1], 2)


def test_columns_beside_the_ids():
    rows = [{"input_ids": [1, 2, 3], "completion_mask": [0, 0, 1]}]
    assert plain(Tokens(0)(rows))["labels"] == [[-100, -100, 3]]
    with pytest.raises(ValueError, match="attention_mask and input_ids differ in length"):
        Tokens(0)([{"input_ids": [1], "attention_mask": [1, 1]}])
