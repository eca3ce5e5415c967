"""``toys.lines``."""

import bz2
import gc
import gzip
import lzma
import os
import pickle
import resource
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import toys
from tests.support import DATA, needs_data, told
from toys.disks import files, maps
from toys.sources import lines as module


@pytest.fixture(params=["held", "mapped"])
def write(request, tmp_path, monkeypatch):
    if request.param == "mapped":
        monkeypatch.setattr(module, "SMALL_FILE", 0)

    def write(content, name="a.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


def read(ds):
    rows = list(ds)
    assert [line for batch in toys.batches(ds, 3) for line in batch] == rows
    assert list(pickle.loads(pickle.dumps(ds))) == rows
    return rows


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", []),
        (b"\xef\xbb\xbf", []),
        (b"\n", [""]),
        (b"a\n\nb", ["a", "", "b"]),
        (b"\xef\xbb\xbfa\r\n\r\n b \r\n", ["a", "", " b "]),
        ("a\rb\x0b\x0c\x1c\x85\u2028c\n".encode(), ["a\rb\x0b\x0c\x1c\x85\u2028c"]),
    ],
)
def test_what_ends_a_line(write, content, expected):
    assert read(toys.lines(write(content))) == expected
    assert read(toys.lines(write(content), skip_empty=True)) == list(filter(None, expected))


LINES = st.lists(st.text("aé語 \r", max_size=3).map(lambda line: line.rstrip("\r")), max_size=4)
ENCODINGS = st.sampled_from(
    ["utf-8", "utf-8-sig", "utf-16", "utf-32-be", "gb18030", "iso2022_jp_2"]
)


@given(
    st.lists(LINES, min_size=1, max_size=3),
    st.sampled_from(["\n", "\r\n"]),
    ENCODINGS,
    st.booleans(),
)
def test_any_files(files, newline, encoding, closed):
    # Several carriage returns without a newline are refused, as an old Mac's line endings.
    assume(closed or all(len(lines) != 1 or lines[0].count("\r") < 2 for lines in files))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{k}") for k in range(len(files))]
        for path, lines in zip(paths, files, strict=True):
            ending = newline * bool(lines and (closed or not lines[-1]))
            path.write_bytes((newline.join(lines) + ending).encode(encoding))
        assert read(toys.lines(paths, encoding=encoding)) == [line for f in files for line in f]


def test_a_bom_is_dropped_whatever_the_codec_is_called(write):
    assert read(toys.lines(write(b"\xef\xbb\xbfa"), encoding="UTF8")) == ["a"]
    assert read(toys.lines(write(b"\xff\xfea\0"), encoding="utf-16-le")) == ["a"]


def test_zipped_files_stay_in_step(write):
    left, right = write(b"a\n\nc\n"), write(b"1\n2\n\n", "b.txt")
    assert list(toys.zip(toys.lines(left), toys.lines(right))) == [("a", "1"), ("", "2"), ("c", "")]


def test_files_give_their_fields(write, tmp_path):
    write(b"Ann\n\nBea\n", "x/f"), write(b"", "x/m"), write(b"Cal", "y/m")
    files = toys.files(tmp_path, "{race}/{gender}")
    ds = toys.lines(files, skip_empty=True)
    assert toys.names(ds) == ("line", "race", "gender")
    assert list(ds) == [("Ann", "x", "f"), ("Bea", "x", "f"), ("Cal", "y", "m")]
    assert list(toys.batches(toys.lines(files[1:]))) == [[("Cal",), ("y",), ("m",)]]
    assert list(toys.lines([(tmp_path / "y" / "m", 7)])) == [("Cal", 7)]


def test_undecodable_bytes(write):
    paths = [write(b"x\n"), write("one\ntwo\ncafé\n".encode("cp1252"), "b.txt")]
    message = r"Line 3 of .*b\.txt is not utf-8-sig text.*encoding="
    with pytest.raises(UnicodeDecodeError, match=message):
        toys.lines(paths)[3]
    with pytest.raises(UnicodeDecodeError, match=message) as error:
        list(toys.batches(toys.lines(paths), 4))
    assert "row 3" in told(error.value)
    assert toys.lines(paths, encoding="cp1252")[3] == "café"
    with pytest.raises(UnicodeDecodeError, match="Line 1 of"):
        toys.lines(write("a\nb\n".encode("utf-16")))
    with pytest.raises(UnicodeDecodeError, match="Line 2 of"):
        toys.lines(write("a\nb".encode("utf-16")[:-1]), encoding="utf-16")


def test_an_error_in_a_worker_keeps_its_message(write):
    with pytest.raises(Exception, match=r"Line 2 of .*a\.txt") as error:
        list(toys.batches(toys.lines(write(b"a\n\xff\n")), 2, num_workers=1))
    told(error.value)


def test_a_large_file_stays_on_disk_and_must_not_change(tmp_path):
    path = tmp_path / "large.txt"
    path.write_text("".join(f"{i:999}\n" for i in range(3000)))
    ds = toys.lines(path)
    assert [int(line) for line in read(ds)] == list(range(3000))
    assert len(pickle.dumps(ds)) < 30_000
    path.write_text("short\n")
    for attempt in (lambda: ds[-1], lambda: list(toys.batches(ds, 8))):
        with pytest.raises(OSError, match="has changed"):
            attempt()


def test_more_files_than_descriptors(write):
    paths = [write(f"{k}\n".encode(), f"{k}.txt") for k in range(600)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (400, limits[1]))
    try:
        (batch,) = toys.batches(toys.lines(paths), 600)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert batch == [f"{k}" for k in range(600)]


def test_bad_arguments(tmp_path):
    for paths, error, message in (
        (tmp_path, IsADirectoryError, "toys.files"),
        (tmp_path / "absent", FileNotFoundError, "absent"),
        ([], ValueError, "at least one path"),
        ([3], TypeError, "path is needed"),
        (tmp_path.glob("*"), TypeError, r"sorted\(paths\)"),
    ):
        with pytest.raises(error, match=message):
            toys.lines(paths)
    with pytest.raises(LookupError, match="unknown encoding"):
        toys.lines(__file__, encoding="nonsense")


@needs_data
def test_surnames():
    ds = toys.lines(toys.files(DATA / "names", "{language}.txt"))
    expected = [
        (name, path.stem)
        for path in sorted((DATA / "names").iterdir())
        for name in path.read_text("utf-8").splitlines()
    ]
    assert list(ds) == expected and len(expected) > 20_000


def test_the_path_column_may_stand_anywhere(tmp_path):
    (tmp_path / "a.txt").write_text("x\ny")
    files = toys.select(toys.files(tmp_path, "{label}.txt"), "label", "path")
    assert list(toys.lines(files)) == [("x", "a"), ("y", "a")]


def test_a_file_of_bare_carriage_returns_is_refused(tmp_path):
    (tmp_path / "mac.txt").write_bytes(b"a\rb\rc")
    with pytest.raises(ValueError, match="carriage returns but no newline"):
        toys.lines(tmp_path / "mac.txt")


@pytest.mark.parametrize("filler", [0, 200_000])
def test_a_line_of_spaces_is_empty(tmp_path, filler):
    (tmp_path / "a.txt").write_bytes(b"a\n  \n\t\r\n b\n" + b"\n" * filler + b" ")
    assert list(toys.lines(tmp_path / "a.txt", skip_empty=True)) == ["a", " b"]


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_file_gives_its_lines(tmp_path, suffix, library):
    (path := tmp_path / f"a.txt.{suffix}").write_bytes(library.compress("é\r\nb\n".encode()))
    assert list(toys.lines(path)) == ["é", "b"]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises((ValueError, OSError, EOFError), match=path.name):
        toys.lines(path)


@pytest.fixture
def many(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SMALL_FILE", 0)
    paths = [tmp_path / f"{k}.txt" for k in range(300)]
    for k, path in enumerate(paths):
        path.write_text("\n".join(map(str, range(10 * k, 10 * k + 10))))
    return paths


def test_a_shuffled_epoch_opens_each_file_once_and_keeps_none_open(many, monkeypatch):
    ds, opened = toys.lines(many), []
    monkeypatch.setattr(files, "open", lambda *a: opened.append(a) or open(*a), raising=False)
    gc.collect()
    descriptors, count = len(os.listdir("/dev/fd")), len(maps._MAPS)
    lines = [line for batch in toys.batches(ds, 64, shuffle=True) for line in batch]
    assert sorted(map(int, lines)) == list(range(3000)) and len(opened) == 300
    assert len(os.listdir("/dev/fd")) <= descriptors
    del ds
    gc.collect()
    assert len(maps._MAPS) == count


@pytest.mark.parametrize("most_maps", [0, 100, 10_000])
@pytest.mark.parametrize("content", [b"", b"x\n" * 5000])
def test_one_of_many_files_must_not_change(many, monkeypatch, most_maps, content):
    monkeypatch.setattr(maps, "MOST_MAPS", most_maps)
    ds = toys.lines(many)
    assert list(map(int, read(ds))) == list(range(3000))
    many[-1].write_bytes(content)
    for attempt in (lambda: ds[-1], lambda: list(toys.batches(ds, 64, shuffle=True))):
        with pytest.raises(OSError, match=r"299\.txt has changed"):
            attempt()
