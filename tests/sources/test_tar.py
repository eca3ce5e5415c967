import gzip
import io
import os
import pickle
import tarfile

import pytest

import toys
from toys.sources import tar as module


def write(path, members, **options):
    with tarfile.open(path, "w", **options) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def samples(numbers):
    return [
        (f"s/{n}.{ext}", f"{ext}{n}".encode() * n) for n in numbers for ext in ("jpg", "a.json")
    ]


def expected(numbers):
    return [
        {"__key__": f"s/{n}", "jpg": b"jpg%d" % n * n, "a.json": b"a.json%d" % n * n}
        for n in numbers
    ]


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_samples_by_extension(tmp_path, form):
    write(tmp_path / "s-08.tar", [("s/._0.jpg", b"macOS"), *samples(range(3))], format=form)
    write(tmp_path / "s-09.tar", [("README", b"")], format=form)
    write(tmp_path / "s-10.tar", samples([500])[::-1], format=form)
    for paths in tmp_path, f"{tmp_path}/s-{{08..10}}.tar", f"{tmp_path}/*.tar":
        ds = pickle.loads(pickle.dumps(toys.tar(paths)))
        assert list(ds) == expected([0, 1, 2, 500])
    assert next(iter(toys.batches(ds[::-1], 2)))["jpg"] == [b"jpg500" * 500, b"jpg2jpg2"]


def test_a_missing_member_is_none(tmp_path):
    ds = toys.tar(write(tmp_path / "a.tar", [("a.X", b"1"), ("b.x", b"2"), ("b.y", b"3")]))
    assert list(ds) == [
        {"__key__": "a", "x": b"1", "y": None},
        {"__key__": "b", "x": b"2", "y": b"3"},
    ]


def test_the_index_is_kept_until_the_file_changes(tmp_path, monkeypatch):
    ds = toys.tar(path := write(tmp_path / "a.tar", samples(range(3))))
    with monkeypatch.context() as patch:
        patch.delattr(module, "_members")
        assert list(toys.tar(path)) == expected(range(3))
    os.utime(write(path, samples([7])), ns=(1, 1))
    assert list(toys.tar(path)) == expected([7])
    with pytest.raises(OSError, match="has changed"):
        ds[0]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:2048],
        lambda data: data[:2600],
        lambda data: data[:2048] + b"?" + data[2049:],
        lambda data: data + data,
        gzip.compress,
    ],
)
def test_no_sample_is_lost_in_silence(tmp_path, spoil):
    path = write(tmp_path / "a.tar", samples([1, 2, 3]))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=r"a\.tar is damaged"):
        toys.tar(path)


def test_members_out_of_order_are_refused(tmp_path):
    with pytest.raises(ValueError, match="not next to each other"):
        toys.tar(write(tmp_path / "a.tar", sorted(samples([1, 2]), key=lambda m: m[0][-1])))


def test_a_tail_of_zeros_is_damage_unless_it_pads_a_record(tmp_path):
    path = write(tmp_path / "a.tar", [(f"{n}.txt", b"x" * 512) for n in range(200)])
    whole = path.read_bytes()
    path.write_bytes(whole.ljust(2**20, b"\0"))
    assert len(toys.tar(path)) == 200
    path.write_bytes(whole[: 50 * 1024].ljust(len(whole), b"\0"))
    with pytest.raises(ValueError, match="is damaged"):
        toys.tar(path)
