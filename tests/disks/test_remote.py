"""Every source and the store, through a real S3 client."""

import gzip
import pickle
import time
import traceback
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import toys
from tests.servers import KEY, SECRET, s3_server
from tests.sources import test_tar
from tests.store.test_checksums import every_layout
from tests.store.test_save import FIXTURE
from tests.support import Failing, assert_identical, plain
from toys.disks import cache, remote

pytest.importorskip("moto")
NUMBERS = count()


@pytest.fixture(scope="module")
def server():
    with s3_server() as proxy:
        yield proxy


@pytest.fixture
def s3(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TOYS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(remote, "PAUSES", (0.01,))
    server.url, server.faults = f"s3://data/{next(NUMBERS)}", []
    server.with_options = {"storage_options": server.options}
    return server


def as_parquet(s3, tmp_path, first=0, **options):
    for k in range(2):
        table = pa.table({"x": np.arange(4000) + 4000 * k + first})
        pq.write_table(table, tmp_path / "a", row_group_size=125)
        s3.system.put_file(tmp_path / "a", f"{s3.url}/{k}.parquet")
    return toys.map(toys.parquet(s3.url, **s3.with_options, **options), lambda row: row["x"])


def as_tar(s3, tmp_path, first=0, **options):
    members = [(f"{n}.txt", b"%5d" % (n + first)) for n in range(8000)]
    s3.system.put_file(test_tar.write(tmp_path / "a", members), f"{s3.url}/a.tar")
    ds = toys.tar(f"{s3.url}/*.tar", **s3.with_options, **options)
    return toys.map(ds, lambda row: int(row["txt"]))


def as_store(s3, tmp_path, first=0, **options):
    rows = np.arange(8000).repeat(16).reshape(-1, 16) + first
    toys.save(rows, s3.url, overwrite=True, **s3.with_options)
    return toys.map(toys.load(s3.url, **s3.with_options, **options), min)


SOURCES = {as_parquet: 40_000, as_tar: 2**21, as_store: 600_000}


def rows_in(loader):
    return [row for batch in loader for row in batch.tolist()]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("how", [{}, {"num_workers": 2}])
def test_an_epoch_fetches_once(s3, tmp_path, source, how):
    ds = pickle.loads(pickle.dumps(source(s3, tmp_path, memory=SOURCES[source])))
    loader = toys.batches(ds, 100, shuffle=True, seed=0, **how)
    assert sorted(rows_in(loader)) == list(range(8000))
    time.sleep(0.2)
    s3.sent.clear()
    assert sorted(rows_in(loader)) == list(range(8000)) and s3.sent == []


def test_every_layout_and_version_reads_as_it_does_locally(s3, tmp_path):
    toys.save(every_layout()[:3000], tmp_path / "local")
    for k, local in enumerate([tmp_path / "local", FIXTURE]):
        s3.system.put(f"{local}/", f"{s3.url}/{k}/", recursive=True)
        ours, theirs = toys.load(f"{s3.url}/{k}", memory=2**22, **s3.with_options), toys.load(local)
        assert_identical(list(ours), list(theirs))
        assert_identical(list(toys.split(ours, 0.5)[0]), list(toys.split(theirs, 0.5)[0]))
        assert toys.shape(ours) == toys.shape(theirs) and ours.hints == theirs.hints


@pytest.mark.parametrize("world", [1, 2, 8])
def test_ranks_fetch_little_more_than_the_data(s3, tmp_path, monkeypatch, world):
    toys.save(np.arange(2**22).reshape(-1, 512), s3.url, **s3.with_options)
    s3.sent.clear()
    seen = []
    for rank in range(world):
        monkeypatch.setenv("TOYS_CACHE", str(tmp_path / f"machine {rank}"))
        ds = toys.load(s3.url, memory=2**25 - 1, **s3.with_options)
        seen += [b[:, 0] // 512 for b in toys.batches(ds, 64, shuffle=True, shard=(rank, world))]
    assert sorted(rows_in(seen)) == list(range(2**13)) and sum(s3.sent) < 1.3 * 2**25


def test_the_disk_cache_is_bounded_and_distrusted(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("TOYS_CACHE_BYTES", "1e6")
    toys.save(data := np.arange(2**19), s3.url, **s3.with_options)
    for _ in range(2):
        ds = toys.load(s3.url, memory=2**22, **s3.with_options)
        assert np.array_equal(toys.arrays(ds[::-1])[0], data[::-1])
        time.sleep(0.2)
        files = list((cache.home() / "chunks").iterdir())
        assert 0 < sum(file.stat().st_size for file in files) <= 1e6
        for file in files:
            file.write_bytes(bytes(file.stat().st_size))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("fault", [503, "drop", "short"])
def test_a_fault_of_the_network_is_tried_again(s3, tmp_path, source, fault):
    ds = source(s3, tmp_path)
    s3.faults = [fault, None, None, fault]
    assert rows_in(toys.batches(ds, 4000)) == list(range(8000))


def test_a_fault_that_lasts_is_an_error_without_credentials(s3, tmp_path):
    toys.save([1], s3.url, **s3.with_options)
    options = s3.options | {"config_kwargs": {"retries": {"total_max_attempts": 1}}}
    ds = toys.load(s3.url, storage_options=options)
    s3.faults = [503] * 1000
    with pytest.raises(OSError, match=f"cannot use {s3.url}/data-.*Check the") as caught:
        ds[0]
    s3.faults = []
    texts = [*traceback.format_exception(caught.value), repr(ds), *map(str, tmp_path.rglob("*"))]
    texts.append(s3.system.read_text(f"{s3.url}/manifest.json"))
    assert ds[0] == 1 and not any(KEY in text or SECRET in text for text in texts)


def test_credentials_in_a_url_stay_out_of_errors(s3):
    url = s3.endpoint.replace("://", "://user:password@") + "/data/none.parquet?token=signature"
    with pytest.raises(OSError) as caught:
        toys.parquet(url)
    told = "".join(traceback.format_exception(caught.value))
    assert "none.parquet" in told and "password" not in told and "signature" not in told


@pytest.mark.parametrize("source", SOURCES)
def test_data_that_changes_during_a_run_is_an_error(s3, tmp_path, source):
    ds = source(s3, tmp_path, memory=SOURCES[source])
    assert ds[0] == 0 and source(s3, tmp_path, first=1)[0] == 1
    with pytest.raises(OSError, match=r"has changed|was replaced"):
        ds[-1]


def test_a_damaged_object_is_named(s3):
    toys.save(np.arange(9), s3.url, **s3.with_options)
    (name,) = s3.system.glob(f"{s3.url}/*/0.npy")
    s3.system.pipe_file(name, s3.system.cat_file(name)[:-1] + b"\1")
    with pytest.raises(ValueError, match=r"damaged: block 0 of .*0\.npy"):
        toys.load(s3.url, **s3.with_options)[0]


def test_a_save_is_whole_or_absent(s3, monkeypatch):
    def stored():
        return plain(list(toys.load(s3.url, **s3.with_options)))

    with pytest.raises(ZeroDivisionError):
        toys.save(Failing(range(9), 5, ZeroDivisionError), s3.url, **s3.with_options)
    assert s3.system.find(s3.url) == []
    toys.save([(1, "a")], s3.url, **s3.with_options)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        toys.save([2], s3.url, **s3.with_options)
    system = type(s3.system)(**s3.options)
    put_file = system.put_file
    for failing in "1.npy", "sums", "manifest.json":

        def put_some(local, path, failing=failing):
            if path.endswith(failing):
                raise PermissionError
            put_file(local, path)

        with monkeypatch.context() as patch, pytest.raises(PermissionError):
            patch.setattr(
                type(system), "put_file", property(lambda _, put=put_some: put, lambda *_: None)
            )
            toys.save([(2, "b")], s3.url, overwrite=True, **s3.with_options)
        assert stored() == [[1, "a"]]
    toys.save([3], s3.url, overwrite=True, **s3.with_options)
    assert stored() == [3]
    s3.system.pipe_file(f"{s3.url}/other/notes.txt", b"mine")
    with pytest.raises(FileExistsError, match="replaces nothing else"):
        toys.save([4], f"{s3.url}/other", overwrite=True, **s3.with_options)


def test_lines_of_globs_and_compressed_files(s3, tmp_path):
    long = "".join(f"{np.sin(n)}\n" for n in range(30_000)).encode()
    for name, content in {"a.txt": b"one\r\ntwo", "b.txt.gz": gzip.compress(long)}.items():
        (tmp_path / name).write_bytes(content)
        s3.system.pipe_file(f"{s3.url}/{name}", content)
    for glob in f"{tmp_path}/*.txt*", f"{s3.url}/*":
        ds = pickle.loads(pickle.dumps(toys.lines(glob, **s3.with_options)))
        assert list(ds) == ["one", "two", *long.decode().split()]
