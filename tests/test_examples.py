import subprocess
import sys
from collections import Counter

import pytest
import torch

import toys
from examples import imdb, surnames
from tests.support import DATA, needs_data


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
