"""``toys.files``."""

import os
import pickle
from pathlib import Path

import pandas as pd
import PIL.Image
import pytest
from torch.utils.data import DataLoader

import toys
from tests.support import DATA, assert_identical, needs_data


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "data [1]"
    for name in (
        *("pos/10_9.txt", "pos/2_7.txt", "pos-2/a_b_8.txt", "neg/1_1.txt", "neg/deep/3_3.txt"),
        *("neg/notes.md", "neg/.DS_Store", "neg/._1_1.txt", ".git/4_4.txt", "neg/5_5.txt/inner"),
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def found(root, pattern):
    return [(Path(p).relative_to(root).as_posix(), *rest) for p, *rest in toys.files(root, pattern)]


def test_rows_are_sorted_paths_and_fields(root):
    assert found(root, "{label}/{id}_{rating:d}.txt") == [
        ("neg/1_1.txt", "neg", "1", 1),
        ("pos/10_9.txt", "pos", "10", 9),
        ("pos/2_7.txt", "pos", "2", 7),
        ("pos-2/a_b_8.txt", "pos-2", "a_b", 8),
    ]
    ds = toys.files(root, "{label}/{id}_{rating:d}.txt")
    assert toys.names(ds) == ("path", "label", "id", "rating")
    assert toys.shape(ds) == ((), (), (), ())
    assert_identical(list(DataLoader(ds, 3)), list(toys.batches(pickle.loads(pickle.dumps(ds)), 3)))


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("neg/*", ["neg/1_1.txt", "neg/notes.md"]),
        ("./*/*.md", ["neg/notes.md"]),
        ("neg/.D*", ["neg/.DS_Store"]),
        ("**/{n}_{n}.txt", ["neg/1_1.txt", "neg/deep/3_3.txt"]),
        ("neg/**", ["neg/1_1.txt", "neg/5_5.txt/inner", "neg/deep/3_3.txt", "neg/notes.md"]),
        ("**/**/3*", ["neg/deep/3_3.txt"]),
    ],
)
def test_patterns(root, pattern, paths):
    assert [row[0] for row in found(root, pattern)] == paths


def test_other_characters_stand_for_themselves(tmp_path):
    for name in ("a[1]+{x}.txt", "a1x.txt", "a[1]+{x}-txt"):
        (tmp_path / name).touch()
    assert found(tmp_path, "a[1]+{{{name}}}.txt") == [("a[1]+{x}.txt", "x")]


def test_links_are_followed_but_not_in_circles(root):
    (root / "pos" / "up").symlink_to(root)
    (root / "alias").symlink_to(root / "neg")
    assert found(root, "**/*.md") == [("alias/notes.md",), ("neg/notes.md",)]


def test_paths_outlive_a_change_of_directory(root, monkeypatch):
    monkeypatch.chdir(root)
    ds = toys.files("pos", "*")
    monkeypatch.chdir(root.parent)
    assert os.path.exists(ds[0][0])


@pytest.mark.parametrize(
    ("below", "pattern", "error", "message"),
    [
        ("pos", "{id}.jpg", FileNotFoundError, r"no file under .*pos matches '{id}.jpg'.*2_7.txt"),
        ("absent", "*", FileNotFoundError, "is not a folder"),
        ("neg/notes.md", "*", NotADirectoryError, "is not a folder"),
        ("", "{}/*", ValueError, "cannot read the field"),
        ("", "{path}/*", ValueError, "any name but 'path'"),
        ("", "{a:f}/*", ValueError, "cannot read the field"),
        ("", "{a/*", ValueError, "no partner"),
        ("", "/pos/*", ValueError, "below the root"),
        ("", None, TypeError, "must be a string"),
    ],
)
def test_errors(root, below, pattern, error, message):
    with pytest.raises(error, match=message):
        toys.files(root / below, pattern)


@needs_data
def test_imdb_split_by_film():
    root = DATA / "imdb" / "train"
    urls = {label: toys.lines(root / f"urls_{label}.txt") for label in ("pos", "neg")}

    def review(row):
        path, label, number, _ = row
        film = urls[label][int(number)].split("/")[4]
        return {"text": Path(path).read_text("utf-8"), "film": film, "label": label}

    reviews = toys.map(toys.files(root, "{label}/{id}_{rating}.txt"), review)
    train, test = toys.split(reviews, [0.8, 0.2], groups="film")
    films = [{row["film"] for row in part} for part in (train, test)]
    assert len(train) + len(test) == 3000 and 500 < len(test) < 700
    assert films[0].isdisjoint(films[1])
    assert all(film.startswith("tt") for film in films[0]) and len(films[0]) < len(train) / 2


@needs_data
def test_reading_captions_opens_no_photo():
    table = pd.read_csv(DATA / "coco" / "captions.csv", sep="|", names=["photo", "n", "caption"])
    opened = []

    def photo(name):
        opened.append(name)
        with PIL.Image.open(DATA / "coco" / "images" / name) as image:
            return image.convert("RGB")

    ds = toys.shuffle(toys.map(toys.select(table, "photo", "caption"), photo, column="photo"))
    captions = toys.select(ds, "caption")
    assert sorted(c for (batch,) in toys.batches(captions, 32) for c in batch) == sorted(
        table.caption
    )
    assert toys.shape(captions) == ((),) and len(toys.arrays(captions)[0]) == len(table)
    assert toys.lengths(ds, "caption").sum() == table.caption.str.len().sum()
    assert not opened
    assert ds[0][0].mode == "RGB" and len(opened) == 1


def touched(root, *names):
    for name in names:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    return root


def test_an_extension_matches_in_any_case(tmp_path):
    root = touched(tmp_path, "cat/a.jpg", "cat/b.JPG", "dog/c.JPG", "dog/d.png", "dog/e.txt")
    assert [label for _, label in toys.files(root, "{label}/*.jpg")] == ["cat", "cat", "dog"]
    assert len(toys.files(root, "{label}/*.{jpg,png}")) == 4


def test_numbers_sort_by_value(tmp_path):
    root = touched(tmp_path, "f10.png", "f1.png", "f2.png")
    assert [n for _, n in toys.files(root, "f{n:d}.png")] == [1, 2, 10]


def test_an_accent_is_one_label_in_either_form(tmp_path):
    root = touched(tmp_path, "caf\u00e9/a.txt", "cafe\u0301/b.txt")
    rows = list(toys.files(root, "{label}/*.txt"))
    assert [label for _, label in rows] == ["caf\u00e9"] * 2
    assert all(os.path.exists(path) for path, _ in rows)
    assert len(toys.files(root, "caf\u00e9/*.txt")) == 2


def test_a_broken_link_is_left_out(tmp_path):
    (touched(tmp_path, "a.txt") / "b.txt").symlink_to(tmp_path / "gone")
    assert len(toys.files(tmp_path, "*.txt")) == 1
