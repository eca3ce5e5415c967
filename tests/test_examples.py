import re
import subprocess
import sys
import textwrap
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import toys
from examples import imdb, surnames
from tests.support import DATA, assert_identical, needs_data


@pytest.fixture(autouse=True)
def _one_thread():
    """On a busy machine, torch's threads make small models many times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@needs_data
def test_no_surname_is_on_both_sides():
    train, test, letters, languages = surnames.load(DATA / "names")
    sides = [{"".join(letters.decode(x.argmax(1))) for x, _ in ds} for ds in (train, test)]
    assert not sides[0] & sides[1]
    assert (len(train) + len(test), len(languages)) == (20_050, 18)
    (x, mask), _ = next(iter(toys.batches(train, 64)))
    assert x.shape == (64, mask.sum(1).max(), len(letters))
    assert torch.equal(x.sum(2), mask.float())


@needs_data
def test_the_surname_classifier_beats_the_commonest_language():
    _, test, _, _ = surnames.load(DATA / "names")
    commonest = max(Counter(y for _, y in test).values()) / len(test)
    assert surnames.main(DATA / "names") > commonest + 0.2


@needs_data
def test_captions_stay_beside_their_photos():
    pytest.importorskip("PIL")
    from examples import captions

    train, test, vocab = captions.load(DATA / "coco")
    pandas = pytest.importorskip("pandas")
    lines = pandas.read_csv(DATA / "coco/captions.csv", sep="|", header=None).to_numpy()
    photos = {file: DATA / "coco/images" / file for file, _, _ in lines}
    files = {captions.read_photo(path).tobytes(): file for file, path in photos.items()}
    sides = [
        [
            (files[image.numpy().tobytes()], ids[ids > 0].tolist())
            for batch in toys.batches(ds, 16, shuffle=True, bucket=1, num_workers=2)
            for image, ids in zip(*batch, strict=True)
        ]
        for ds in (train, test)
    ]
    expected = [(file, vocab(captions.tokenise(text)).tolist()) for file, _, text in lines]
    assert sorted(sides[0] + sides[1]) == sorted(expected)
    assert not dict(sides[0]).keys() & dict(sides[1]).keys()


def test_the_captions_script_runs_on_any_folder(tmp_path):
    image = pytest.importorskip("PIL.Image")
    from examples import captions

    (tmp_path / "images").mkdir()
    for k in range(5):
        image.new("L", (9 + k, 7)).save(tmp_path / f"images/{k}.png")
    (tmp_path / "captions.csv").write_text("".join(f'{k}.png|0|"A |\nb"\n' for k in range(5)))
    command = [sys.executable, captions.__file__, tmp_path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "images (4, 3, 128, 128), tokens (4, 4): <start> a b <end>" in printed


@needs_data
def test_buckets_pad_under_two_percent_of_reviews():
    train, _, _ = imdb.load(DATA / "imdb")

    def padding(**options):
        texts = [batch["text"] for batch in toys.batches(train, 16, shuffle=True, **options)]
        assert sum(len(ids) for ids, _ in texts) == 3000
        return 1 - sum(n.sum() for _, n in texts) / sum(ids.numel() for ids, _ in texts)

    assert padding(seed=0) < 0.02
    assert padding(seed=0, bucket=None) > 0.45


@needs_data
def test_the_review_classifier_learns():
    assert imdb.main(DATA / "imdb") > 0.75


def test_mixed_photos_make_balanced_batches_that_resume(tmp_path):
    image = pytest.importorskip("PIL.Image")
    pytest.importorskip("torchvision")
    from examples import photos

    kinds = [("RGB", "JPG"), ("L", "png"), ("CMYK", "jpeg"), ("P", "gif"), ("RGBA", "webp")]
    for k in range(50):
        mode, extension = kinds[k % 5]
        (path := tmp_path / f"{'cat' if k < 10 else 'dog'}/{k}.{extension}").parent.mkdir(
            exist_ok=True
        )
        image.effect_noise((300 + k, 260), 50).convert(mode).save(path)
    listing = toys.files(tmp_path, "{label}/*")
    train, _ = toys.split(listing, 0.8, stratify="label")
    broken = Path(next(p for p, label in train if label == "cat" and p.lower()[-3:] != "gif"))
    broken.write_bytes(broken.read_bytes()[:2000])

    loader, test = photos.load(tmp_path)
    assert Counter(toys.arrays(toys.select(test, "label"))[0].tolist()) == {0: 2, 1: 8}
    with pytest.warns(UserWarning, match=broken.name):
        whole = [(batch, loader.state_dict()) for batch in loader]
    counts = torch.cat([labels for (_, labels), _ in whole]).bincount()
    assert len(loader.skipped) == 1 and 14 <= counts[0] <= 20 and 18 <= counts[1] <= 22

    resumed, _ = photos.load(tmp_path)
    resumed.load_state_dict(whole[1][1])
    with warnings.catch_warnings(action="ignore"):
        assert_identical(list(resumed), [batch for batch, _ in whole[2:]])


@needs_data
def test_raw_penguins_go_from_a_frame_to_a_score():
    from examples import penguins

    assert penguins.main(DATA / "penguins/penguins_raw.csv") > 0.9


def opening_program(page):
    text = (Path(__file__).parents[1] / "docs" / page).read_text()
    return textwrap.dedent(re.search(r"code-block:: python\n((\n|    .*\n)+)", text)[1])


def test_the_programs_that_open_the_manuals_pages_run(tmp_path, monkeypatch, capsys):
    image, pandas = pytest.importorskip("PIL.Image"), pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    for k in range(10):
        Path(f"photos/{k % 2}").mkdir(parents=True, exist_ok=True)
        image.new("RGB", (40, 30)).save(f"photos/{k % 2}/{k}.jpg")
    exec(opening_program("images.rst"), {})
    assert capsys.readouterr().out == "torch.Size([8, 3, 224, 224]) tensor([4, 4])\n"

    pandas.DataFrame({"distance": range(10), "hour": 1, "fare": 2.0}).to_parquet("trips")
    exec(opening_program("large_data.rst").replace("s3://city/trips/", "trips"), {})
    assert capsys.readouterr().out == "tensor(2., dtype=torch.float64)\n" * 10


def test_the_forecast_beats_repeating_the_last_week():
    from examples import forecast

    assert max(forecast.main()) < 0.9


@needs_data
@torch.no_grad()
def test_packed_reviews_have_the_loss_that_they_have_one_by_one(tmp_path):
    transformers = pytest.importorskip("transformers")
    from examples import fine_tuning

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
        model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    except OSError as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    packed, _ = fine_tuning.load(DATA / "imdb/test/pos", tokenizer, tmp_path / "tokens", 512)
    rows = [i for i in range(len(packed)) if (packed[i]["position_ids"] == 0).sum() > 2][:2]
    (batch,) = toys.batches(packed[rows], 2, collate_fn=toys.collate.Tokens(tokenizer.eos_token_id))
    reviews = [
        torch.from_numpy(ids)[None]
        for row in packed[rows]
        for ids in np.split(row["input_ids"], np.flatnonzero(row["position_ids"] == 0)[1:])
    ]
    losses = [model(ids, labels=ids).loss.item() for ids in reviews]
    expected = np.average(losses, weights=[ids.numel() - 1 for ids in reviews])
    assert len(reviews) > 5 and model(**batch).loss.item() == pytest.approx(expected, abs=1e-4)
