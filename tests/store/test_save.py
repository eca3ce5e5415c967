"""What only a store on disk has: its format, its atomicity, its errors and its memory."""

import errno
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import stat
import subprocess
import sys
import time
from datetime import UTC, date, datetime, timedelta
from datetime import time as clock_time
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from PIL import Image
from sklearn.preprocessing import MaxAbsScaler
from torch.utils.data import DataLoader, IterableDataset

import toys
from tests.support import Failing, Foreign, assert_identical, told
from toys.store.checksums import of_manifest

ROOT = Path(__file__).parents[2]
FIXTURE = ROOT / "tests" / "fixtures" / "store-v1"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, /proc and rlimits")

OLD = [(i, "old" * i) for i in range(5)]
NEW = [(-i, "new") for i in range(7)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def store(path):
    toys.save(OLD, path)
    return path


def arrays_in(store):
    return sorted(store.glob("data-*/*.npy"))


def edit(store, change):
    manifest = json.loads((store / "manifest.json").read_text())
    change(manifest)
    manifest["checksum"] = of_manifest(manifest)  # As in a store that was made to do harm.
    (store / "manifest.json").write_text(json.dumps(manifest))


def assert_tidy(store):
    assert [each.name for each in store.parent.iterdir()] == [store.name]
    assert len(list(store.iterdir())) == 2


def version_1_dataset():
    """What the fixture was saved from. It has every type of layout and every codec."""
    texts = [
        *("é", b"\0\xff", np.str_("a"), np.bytes_(b"b"), ["to", ""], -(2**70), 1 - 2j),
        *(Decimal("0.10"), Path("a/b"), date(2020, 2, 29), clock_time(1, 2)),
        *(datetime(2020, 1, 2, 3, tzinfo=UTC), timedelta(-1, 2, 3)),
        datetime(2020, 7, 1, tzinfo=ZoneInfo("Europe/Oslo")),
        *(pd.Timestamp("2020-01-02 00:00:00.000000003"), np.array(["a", 1], object)),
    ]
    columns = toys.columns(
        fixed=np.arange(6, dtype="<f4").reshape(3, 2),
        ragged=[np.full((2, n), n, "<i2") for n in range(3)],
        tensor=torch.tensor([1, 2, 3]),
        bfloat16=torch.tensor([0.5, 1.5, 2.5], dtype=torch.bfloat16),
        sparse=scipy.sparse.eye_array(3, 4, k=2),
        other=[texts, (True, 2.5), None],
    )
    loose = pd.Series([1, None, 3], dtype="Int64", name="loose")
    return toys.hint(
        toys.zip(columns, np.eye(3, 2, dtype="u1"), loose), batch_size=2, bucket="ragged"
    )


def test_a_version_1_store_still_opens():
    ds, expected = toys.load(FIXTURE), version_1_dataset()
    assert_identical(list(expected), list(ds))
    assert toys.names(ds) == toys.names(expected)
    assert ds.hints == {"batch_size": 2, "bucket": "ragged"}


def test_a_version_2_store_still_opens():
    ds, expected = toys.load(FIXTURE.with_name("store-v2")), version_2_dataset()
    assert_identical(list(expected), list(ds))
    assert toys.names(ds) == toys.names(expected) and ds.hints == expected.hints
    train, test = toys.split(ds, 0.5)  # It knows which rows are copies.
    assert sorted(map(len, [train, test])) == [2, 3]
    assert not {repr(row) for row in train} & {repr(row) for row in test}


def version_2_dataset():
    return version_1_dataset()[[2, 0, 1, 0, 2]]


def test_numpy_alone_reads_the_files(path):
    X = np.arange(600.0).reshape(100, 2, 3)
    toys.save(({"x": x} for x in X), path)
    manifest = json.loads((path / "manifest.json").read_text())
    entry = manifest["rows"]["parts"][0]["arrays"]["values"]
    assert_identical(X, np.load(path / manifest["data"] / entry["file"], allow_pickle=False))


def test_any_iterable_is_saved(path):
    class Forwards(IterableDataset):
        hints = {"batch_size": 3}  # noqa: RUF012

        def __iter__(self):
            return iter(range(5000))

    for rows in iter(range(5000)), toys.stream([5000], range), Forwards():
        toys.save(rows, path, overwrite=True)
        assert list(toys.load(path)) == list(range(5000))
    assert toys.load(path).hints == {"batch_size": 3}
    shutil.rmtree(path)
    toys.save(iter([]), path)
    assert list(toys.load(path)) == []


def test_a_generator_may_reuse_its_buffer(path):
    def rows():
        row = {"x": np.zeros(2), "seen": []}
        for i in range(3):
            row["x"][:] = i
            row["seen"].append(i)
            yield row

    toys.save(rows(), path)
    expected = [{"x": np.full(2, i + 0.0), "seen": list(range(i + 1))} for i in range(3)]
    assert_identical(expected, list(toys.load(path)))


def test_a_column_may_change_after_many_chunks(path):
    rows = [(i, np.ones(2), []) for i in range(5000)] + [(0.5, np.ones(3), ["a"]), (1, None, [2])]
    toys.save(iter(rows), path)
    assert_identical(rows[4090:], list(toys.load(path)[4090:]))


def test_bad_arguments(path):
    with pytest.raises(TypeError, match="rows come first"):
        toys.save(str(path), OLD)
    with pytest.raises(ValueError, match="num_workers and seed need a dataset or a stream"):
        toys.save(iter(OLD), path, num_workers=2)
    with pytest.raises(TypeError, match="this is a loader"):
        toys.save(DataLoader(OLD), path)
    with pytest.raises(ValueError, match="freeze the randomness"):
        toys.save(toys.augment(toys.stream([3], range), lambda x, rng: x), path)
    with pytest.raises(FileNotFoundError, match="there is no store"):
        toys.load(path)


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        (object(), "type object"),
        ([1, [2, {3}]], "type set"),
        (Image.new("L", (2, 2)), "np.asarray"),
        (np.array([[None]]), "dtype object"),
        (torch.eye(2).to_sparse(), "dense"),
        (clock_time(1, tzinfo=ZoneInfo("Europe/Oslo")), "UTC"),
    ],
)
@pytest.mark.parametrize("how", ["dataset", "workers", "iterable"])
def test_a_cell_that_cannot_be_stored_is_named(path, cell, advice, how):
    rows = [{"a": i, "b": cell if i in (2500, 2502) else [i, i]} for i in range(2600)]
    with pytest.raises(TypeError, match=rf"row 2500, column 1 \('b'\): .*{advice}"):
        toys.save(
            iter(rows) if how == "iterable" else rows, path, num_workers=2 * (how == "workers")
        )
    assert not list(path.parent.iterdir())


def test_faults_are_located_in_a_zip_and_in_names(path):
    with pytest.raises(TypeError, match="row 1, column 4: "):
        toys.save(toys.zip(np.eye(2, 3), Foreign([(1, 2), (1, {2})])), path)
    with pytest.raises(TypeError, match=r"row 0, column 0 \(\(1, 2\)\): its name"):
        toys.save([{(1, 2): 3}], path)
    with pytest.raises(TypeError, match="different types, widths or sets of keys"):
        toys.save(({f"word{i}": 1} for i in range(100)), path)


def test_plain_hints_are_saved_and_others_warned_of(path):
    plain = {"batch_size": np.int64(4), "shuffle": True, "bucket": ("a", 1), "device": "cpu"}
    ds = toys.hint(toys.columns(a=[[1]], b=[[2]]), collate_fn=lambda rows: rows, **plain)
    with pytest.warns(UserWarning, match="'collate_fn' is not saved") as caught:
        toys.save(ds, path)
    assert [warning.filename for warning in caught] == [__file__]
    assert toys.load(path).hints == plain


def test_an_existing_store_needs_overwrite(store):
    source = Foreign(NEW)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        toys.save(source, store)
    assert not source.asked and list(toys.load(store)) == OLD
    toys.save(source, store, overwrite=True)
    assert list(toys.load(store)) == NEW
    assert_tidy(store)


@pytest.mark.parametrize("name", ["", "notes.txt", "manifest.json"])
def test_overwrite_replaces_nothing_but_a_store(path, name):
    (path / name).parent.mkdir(exist_ok=True)
    (path / name).write_text('{"mine": 1}')
    with pytest.raises(FileExistsError, match="not a toys store"):
        toys.save(NEW, path, overwrite=True)
    with pytest.raises(ValueError, match="not a toys store"):
        toys.load(path)
    assert (path / name).read_text() == '{"mine": 1}'


def test_overwrite_follows_a_link_and_spares_the_users_files(store, tmp_path):
    (store / "README").write_text("mine")
    (tmp_path / "link").symlink_to(store)
    toys.save(NEW, tmp_path / "link", overwrite=True)
    assert list(toys.load(store)) == NEW and (store / "README").read_text() == "mine"


@pytest.mark.parametrize("workers", [0, 2])
def test_a_store_is_overwritten_from_its_own_rows(store, workers):
    doubled = toys.map(toys.load(store), lambda n: 2 * n, column=0)
    toys.save(doubled, store, overwrite=True, num_workers=workers)
    assert list(toys.load(store)) == [(2 * n, text) for n, text in OLD]


def test_rows_loaded_earlier_never_turn_into_the_new_ones(store):
    ds = toys.load(store)
    pickled = pickle.dumps(ds)
    spawned = toys.batches(ds, 5, num_workers=1, multiprocessing_context="spawn", collate_fn=list)
    assert list(spawned) == [OLD]
    toys.save(NEW, store, overwrite=True)
    assert list(ds) == OLD
    for stale in lambda: pickle.loads(pickled), lambda: list(spawned):
        with pytest.raises(FileNotFoundError, match=r"overwritten.*toys.load again"):
            stale()


def test_a_loaded_dataset_pickles_small(path):
    n = 3000
    wide = {f"c{j}": np.arange(n) for j in range(150)}
    others = {"x": torch.ones(n, 9), "ids": [[1] * (i % 9) for i in range(n)], "s": ["text"] * n}
    toys.save(toys.columns(**wide, **others), path)
    ds = toys.load(path)
    toys.save(np.ones((n, 4)), path.with_name("matrix"))
    matrix = toys.load(path.with_name("matrix"))
    views = ds, ds[5:], toys.select(ds, *others), toys.select(matrix, 1), toys.flatten(matrix)
    for view in views:
        pickled = pickle.dumps(view)
        assert len(pickled) < 10_000
        assert_identical(view[-1], pickle.loads(pickled)[-1])


def test_each_truncated_or_missing_file_fails_at_load(path):
    shutil.copytree(FIXTURE, path)
    for file in *arrays_in(path), path / "manifest.json":
        content = file.read_bytes()
        for size in 0, 40, len(content) - 2:
            file.write_bytes(content[:size])
            with pytest.raises(ValueError, match=f"{file.name} is cut short"):
                toys.load(path)
        file.unlink()
        with pytest.raises((FileNotFoundError, ValueError), match=file.name):
            toys.load(path)
        file.write_bytes(content)


def test_a_newer_version_is_refused(store):
    edit(store, lambda manifest: manifest.update(version=3))
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade toys"):
        toys.load(store)


def first_array(manifest):
    return manifest["rows"]["parts"][0]["arrays"]["values"]


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest.pop("rows"),
        lambda manifest: manifest.update(data=".."),
        lambda manifest: manifest["rows"].update(length=9),
        lambda manifest: manifest["rows"].update(type="unheard of"),
        lambda manifest: manifest["rows"]["names"].pop(),
        lambda manifest: manifest["rows"]["parts"][1].update(codec="pickle"),
        lambda manifest: first_array(manifest).update(dtype="<f8"),
    ],
)
def test_a_malformed_manifest_fails_at_load(store, change):
    edit(store, change)
    with pytest.raises(ValueError, match="is damaged"):
        toys.load(store)


def test_a_manifest_cannot_point_outside(store, tmp_path):
    own, outside = arrays_in(store)[0], tmp_path / "0.npy"
    own.rename(outside)
    own.symlink_to(outside)
    for name in own.name, "../../0.npy", str(outside):
        edit(store, lambda manifest: first_array(manifest).update(file=name))  # noqa: B023
        with pytest.raises(ValueError, match="outside"):
            toys.load(store)


def test_no_pickle_is_read(store):
    np.save(arrays_in(store)[0], np.array([None] * 5), allow_pickle=True)
    edit(store, lambda manifest: first_array(manifest).update(dtype="|O"))
    with pytest.raises(ValueError, match="no plain array"):
        toys.load(store)


def test_a_failing_row_leaves_the_old_store(store):
    with pytest.raises(KeyboardInterrupt):
        toys.save(Failing(range(99), 50, KeyboardInterrupt), store, overwrite=True)
    assert list(toys.load(store)) == OLD
    assert_tidy(store)


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_saves_at_once_leave_one_whole_store(path, overwrite):
    def rows():
        yield from NEW[:3]
        toys.save(OLD, path)
        yield from NEW[3:]

    if overwrite:
        toys.save(rows(), path, overwrite=True)
    else:
        with pytest.raises(FileExistsError):
            toys.save(rows(), path)
    assert list(toys.load(path)) == (NEW if overwrite else OLD)
    assert_tidy(path)


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    return child


@on_linux
@pytest.mark.parametrize("existing", [False, True])
def test_a_kill_before_any_file_operation_leaves_a_whole_store_or_none(path, existing):
    def save_until(moment):
        events = count()

        def hook(event, arguments):
            if event.startswith(("open", "os.", "fcntl.")) and next(events) == moment:
                signal.raise_signal(signal.SIGKILL)

        sys.addaudithook(hook)
        toys.save(iter(NEW), path, overwrite=True)

    seen = []
    for moment in count():
        toys.save(OLD, path, overwrite=True)
        assert_tidy(path)  # It swept up after the kill before.
        if not existing:
            shutil.rmtree(path)
        child = in_child(lambda: save_until(moment))  # noqa: B023
        child.join()
        seen.append(list(toys.load(path)) if path.exists() else None)
        if child.exitcode != -signal.SIGKILL:
            break
    before = OLD if existing else None
    olds, news = seen.count(before), seen.count(NEW)
    assert child.exitcode == 0 and olds > 20 and news > 1
    assert seen == [before] * olds + [NEW] * news


@on_linux
def test_kills_at_random_moments_while_a_reader_loads(path):
    def rewrite():
        for k in count():
            toys.save(((np.full(500, k), "x" * (k % 9)) for _ in range(200)), path, overwrite=True)

    def check():
        numbers, texts = toys.arrays(toys.load(path))
        k = numbers[0, 0]
        assert (
            numbers.shape == (200, 500) and (numbers == k).all() and set(texts) == {"x" * (k % 9)}
        )

    toys.save([(np.zeros(500, int), "")] * 200, path)
    for seconds in np.random.default_rng(0).uniform(0.02, 0.1, 20):
        child, end = in_child(rewrite), time.monotonic() + seconds
        try:
            while time.monotonic() < end:
                check()
        finally:
            child.kill()
            child.join()
        assert child.exitcode == -signal.SIGKILL
        check()


@on_linux
def test_processes_save_side_by_side(tmp_path):
    def save(own):
        for k in range(40):
            toys.save([own], tmp_path / f"{own}-{k}")
            toys.save([own] * 3, tmp_path / "shared", overwrite=True)

    children = [in_child(partial(save, own)) for own in range(3)]
    assert [child.join() or child.exitcode for child in children] == [0, 0, 0]
    assert list(toys.load(tmp_path / "shared")) in ([0] * 3, [1] * 3, [2] * 3)
    assert len(list(tmp_path.iterdir())) == 121


@on_linux
@pytest.mark.parametrize("moment", ["fsync", "replace"])
def test_two_hosts_save_at_once_where_a_lock_on_a_directory_is_local(store, moment, monkeypatch):
    import fcntl

    flock, step = fcntl.flock, getattr(os, moment)

    def as_on_nfs(descriptor, how):
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            flock(descriptor, how)

    def after_another_save(*arguments):
        monkeypatch.setattr(os, moment, step)
        child = in_child(lambda: toys.save(OLD, store, overwrite=True))
        assert (child.join() or child.exitcode) == 0
        step(*arguments)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    monkeypatch.setattr(os, moment, after_another_save)
    toys.save(NEW, store, overwrite=True)
    assert list(toys.load(store)) == NEW


def kill_a_save(path):
    child = in_child(lambda: toys.save(map(signal.raise_signal, [signal.SIGKILL]), path))
    assert (child.join() or child.exitcode) == -signal.SIGKILL


WITHOUT_FCNTL = """
import sys
sys.modules["fcntl"] = None
from pathlib import Path
import toys
from tests.store.test_save import kill_a_save

def rows():
    toys.save([1], home / "inner")
    yield 2

home = Path(sys.argv[1])
kill_a_save(home / "killed")
assert list(home.iterdir())
toys.save(rows(), home / "outer")
"""


@on_linux
def test_without_fcntl_only_the_drafts_of_killed_saves_are_swept(tmp_path):
    subprocess.run([sys.executable, "-c", WITHOUT_FCNTL, tmp_path], cwd=ROOT, check=True)
    assert sorted(os.listdir(tmp_path)) == ["inner", "outer"]
    assert list(toys.load(tmp_path / "outer")) == [2]


@on_linux
def test_the_draft_of_a_killed_save_to_a_url_is_swept(tmp_path, monkeypatch):
    monkeypatch.setenv("TOYS_CACHE", str(tmp_path))
    kill_a_save(f"memory://{tmp_path.name}/killed")
    assert list(tmp_path.iterdir())
    toys.save(NEW, f"memory://{tmp_path.name}/next")
    assert not list(tmp_path.iterdir())


@on_linux
def test_saves_work_where_nothing_can_be_locked(path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    def rows():
        toys.save(OLD, path)
        yield from NEW

    monkeypatch.setattr("fcntl.flock", refuse)
    toys.save(rows(), path, overwrite=True)
    assert list(toys.load(path)) == NEW
    assert_tidy(path)


def test_a_folder_that_is_only_named_like_data_stays(path):
    (other := path.with_name(f"data-{'0' * 16}")).mkdir()
    toys.save(OLD, path)
    assert other.exists()


def fail_to_sync(monkeypatch, is_kind, number):
    def fsync(descriptor):
        if is_kind(os.fstat(descriptor).st_mode):
            raise OSError(number, "no sync")

    monkeypatch.setattr(os, "fsync", fsync)


def test_a_save_is_kept_where_a_directory_cannot_be_synced(path, monkeypatch):
    fail_to_sync(monkeypatch, stat.S_ISDIR, errno.EINVAL)
    for rows in OLD, NEW:
        toys.save(rows, path, overwrite=True)
        assert list(toys.load(path)) == rows
        assert_tidy(path)


@on_linux
@pytest.mark.parametrize("failure", [(stat.S_ISDIR, errno.EIO), (stat.S_ISREG, errno.EINVAL)])
def test_any_other_failure_to_sync_leaves_the_old_store(store, failure, monkeypatch):
    fail_to_sync(monkeypatch, *failure)
    with pytest.raises(OSError, match="no sync"):
        toys.save(NEW, store, overwrite=True)
    assert list(toys.load(store)) == OLD


@on_linux
def test_workers_end_when_their_parent_is_killed(path):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    slow = toys.map(range(99), lambda i: sender.send(i) or time.sleep(60))
    child = in_child(lambda: toys.save(slow, path, num_workers=2))
    sender.close()
    receiver.recv(), receiver.recv()
    child.kill()
    assert receiver.poll(20)
    with pytest.raises(EOFError):  # No process holds the other end any more.
        receiver.recv()
    child.join()


@on_linux
@pytest.mark.parametrize("limit", [0, 600, 2**20])
@pytest.mark.parametrize("existing", [False, True])
def test_a_failing_write_leaves_the_old_store_or_none(path, limit, existing):
    import resource

    def save():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with pytest.raises(OSError) as caught:
            # Under the middle limit, only the manifest is too long.
            rows = NEW if limit == 600 else (np.ones(1000) for _ in range(1000))
            toys.save(rows, path, overwrite=True)
        assert caught.value.errno == errno.EFBIG

    if existing:
        toys.save(OLD, path)
    child = in_child(save)
    child.join()
    assert child.exitcode == 0
    assert list(toys.load(path)) == OLD if existing else not list(path.parent.iterdir())
    assert not list(path.glob(".toys-*"))


@on_linux
def test_a_store_may_have_more_columns_than_the_process_may_open_files(path):
    import resource

    def load():
        limit = max(map(int, os.listdir("/proc/self/fd"))) + 20
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        toys.save([tuple(range(2 * limit))], path)
        assert pickle.loads(pickle.dumps(toys.load(path)))[0] == tuple(range(2 * limit))

    child = in_child(load)
    child.join()
    assert child.exitcode == 0


def status_bytes(field):
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


@on_linux
@pytest.mark.parametrize("how", ["generator", "small rows first", "dataset", "workers"])
def test_saving_takes_bounded_memory(path, how):
    def save():
        before = status_bytes("VmHWM")
        ds = toys.map(range(300), lambda i: (np.full(2**17 + i, i), i))
        rows = ds if how in ("dataset", "workers") else (row for row in ds)
        if how == "small rows first":
            rows = (row for part in ([(np.ones(1, int), 0)] * 5000, ds) for row in part)
        toys.save(rows, path, num_workers=2 * (how == "workers"))
        assert status_bytes("VmHWM") - before < 100 * 2**20

    child = in_child(save)
    child.join()
    assert child.exitcode == 0
    assert sum(file.stat().st_size for file in arrays_in(path)) > 300 * 2**20
    shutil.rmtree(path)


@on_linux
def test_the_example_fits_a_store_larger_than_its_memory_limit(tmp_path):
    command = [sys.executable, ROOT / "examples" / "larger_than_memory.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    size, refusal, error = printed.splitlines()
    assert float(size.split(", ")[1].split()[0]) >= 4
    assert "MemoryError" in refusal
    assert float(error.split()[-1]) < 0.02


def test_a_store_remembers_that_a_split_would_leak(tmp_path):
    runs = toys.windows(toys.columns(np.arange(20.0)), 5)
    streamed = toys.concat(runs, toys.stream([], list))
    cases = [
        (toys.shuffle(runs), False),
        (streamed, True),
        (toys.shuffle(streamed, buffer=9), False),
    ]
    for rows, shuffle in cases:
        toys.save(rows, tmp_path / "store", overwrite=True)
        with pytest.raises(ValueError, match="same data on both sides"):
            toys.split(toys.load(tmp_path / "store"), 0.5, shuffle=shuffle)


def test_a_function_may_fill_one_buffer_again_and_again(tmp_path):
    buffer = np.zeros(2)
    ds = toys.map(range(50), lambda i: {"x": np.add(i, 0, out=buffer)})
    toys.save(ds, tmp_path / "store")
    for kept in (toys.cache(ds), toys.load(tmp_path / "store")):
        assert [row["x"][0] for row in kept] == list(range(50))


def test_a_home_folder_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    toys.save([1], "~/store")
    assert list(toys.load(tmp_path / "store")) == list(toys.load("~/store")) == [1]


def test_a_used_generator_does_not_empty_a_store(tmp_path):
    rows = iter([1, 2])
    toys.save(rows, tmp_path / "store")
    with pytest.raises(ValueError, match="can only be read once"):
        toys.save(rows, tmp_path / "store", overwrite=True)
    assert list(toys.load(tmp_path / "store")) == [1, 2]


@pytest.mark.parametrize("join", [toys.columns, toys.zip, lambda X, y: toys.concat(X)])
def test_sparse_matrices_stay_sparse(tmp_path, join):
    X = scipy.sparse.csr_array(np.eye(300, 2000, dtype=np.float32) * np.arange(2000, dtype="f"))
    ds = toys.concat(join(X, range(300)), join(X, range(300)))[::-3]
    toys.save(ds, tmp_path / "store")
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.npy")) < 20_000
    for kept in (toys.cache(ds), pickle.loads(pickle.dumps(toys.load(tmp_path / "store")))):
        assert_identical(list(toys.batches(kept, 150)), list(toys.batches(ds, 150)))
        assert scipy.sparse.issparse(toys.from_sklearn(MaxAbsScaler())(kept).transform(kept))


def test_time_zones_and_arrays_of_strings(tmp_path):
    oslo = ZoneInfo("Europe/Oslo")
    moments = [datetime(2020, 10, 25, 2, 30, tzinfo=oslo, fold=fold) for fold in (0, 1)]
    moments += [pd.Timestamp("2020-01-01 00:00:00.000000001", tz=tz) for tz in (oslo, "UTC", None)]
    toys.save(moments, tmp_path / "moments")
    assert list(map(repr, toys.load(tmp_path / "moments"))) == list(map(repr, moments))
    runs = toys.windows(toys.columns(["a", "b", "c"]), 2)
    toys.save(runs, tmp_path / "runs")
    assert_identical(list(toys.load(tmp_path / "runs")), list(runs))


class Particular(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def parse(text):
    if text == "?":
        raise Particular(1, 2)
    return json.loads(text)


@pytest.mark.parametrize(("bad", "kind"), [("{", json.JSONDecodeError), ("?", Particular)])
def test_a_workers_error_keeps_its_type_and_row(bad, kind):
    ds = toys.map(["1"] * 50 + [bad], parse)
    for read in (toys.cache, lambda ds, **how: list(toys.batches(ds, 20, **how))):
        with pytest.raises(kind) as caught:
            read(ds, num_workers=2)
        assert "row 50" in told(caught.value)
