import os
import subprocess
import sys
import textwrap
import types
import warnings

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

import toys
from tests.support import plain


def version(path):
    return next(path.glob("data-*")).name


def test_what_has_not_changed_is_reused(tmp_path):
    def make():
        weights, words = torch.ones(3), {"a", "b"}
        ds = pd.DataFrame({"x": np.arange(50), "text": ["a", "c"] * 25})
        ds = toys.map(ds, lambda row: {"y": weights * row["x"], "known": row["text"] in words})
        return toys.hint(toys.shuffle(ds), batch_size=5)

    toys.cache(make(), tmp_path / "c")
    first = version(tmp_path / "c")
    again = toys.cache(ds := make(), tmp_path / "c")
    assert version(tmp_path / "c") == first and again.hints == {"batch_size": 5}
    assert plain(list(again)) == plain(list(ds))


class Scale:
    def __init__(self, by):
        self.by = by

    def __call__(self, x):
        return x * self.by if x == 500 else x


def compiled(text, **names):
    exec(text, names)
    return names["f"]


def at_500(value):
    return np.where(np.arange(1000) == 500, value, np.arange(1000))


def rewritten(path, write, value):
    write(path, value)
    os.utime(path, ns=(value, value))
    return path


def in_memmap(folder, v):
    return np.load(rewritten(folder / "a.npy", lambda p, v: np.save(p, at_500(v)), v), "r")


def in_hdf5(folder, v):
    def write(path, v):
        with h5py.File(folder / "draft", "w") as file:
            file.create_dataset("x", data=at_500(v), compression="gzip")
        os.replace(folder / "draft", path)

    return h5py.File(rewritten(folder / "a.h5", write, v))["x"]


def in_files(folder, v):
    (folder / "in").mkdir(exist_ok=True)
    for k in range(300):
        rewritten(folder / f"in/{k}", lambda p, v: p.write_text(f"{v}"), v if k == 150 else 1)
    return toys.map(toys.files(folder / "in", "*"), read_text, column=0)


def read_text(path):
    with open(path) as file:
        return file.read()


def in_store(folder, v):
    toys.save(at_500(v), folder / "store", overwrite=True)
    return toys.load(folder / "store")


def in_stream(folder, v):
    path = rewritten(folder / "b.txt", lambda p, v: p.write_text("0\n" * 999 + f"{v}"), v)
    return toys.stream([path], lambda path: read_text(path).split())


def in_folder(folder, v):
    in_files(folder, v)
    root = folder / "in"
    return toys.map(range(300), lambda k: (root / f"{k}").read_text())


def in_module(_, v):
    (module := types.ModuleType("settings")).value = v
    return toys.map(ROWS, lambda x, m=module: m.value if x == 500 else x)


ROWS = range(1000)
CHANGES = {
    "code": lambda _, v: toys.map(ROWS, compiled(f"f = lambda x: {v} if x == 500 else x")),
    "closure": lambda _, v: toys.map(ROWS, lambda x: v if x == 500 else x),
    "default": lambda _, v: toys.map(ROWS, lambda x, v=v: v if x == 500 else x),
    "global": lambda _, v: toys.map(ROWS, compiled("f = lambda x: V if x == 500 else x", V=v)),
    "helper": lambda _, v: toys.map(ROWS, compiled("f = lambda x: g(x)", g=Scale(v).__call__)),
    "attribute": lambda _, v: toys.map(ROWS, Scale(v)),
    "array": lambda _, v: toys.columns(at_500(v)),
    "tensor": lambda _, v: torch.tensor(at_500(v)),
    "list": lambda _, v: list(map(str, at_500(v))),
    "frame": lambda _, v: pd.DataFrame({"x": list(map(str, at_500(v)))}),
    "subset": lambda _, v: toys.subset(ROWS, at_500(v)),
    "memmap": in_memmap,
    "hdf5": in_hdf5,
    "files": in_files,
    "folder": in_folder,
    "module": in_module,
    "store": in_store,
    "stream": in_stream,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_one_row_is_seen(tmp_path, change):
    path = tmp_path / "cache"
    before = plain(list(toys.cache(ds := CHANGES[change](tmp_path, 2), path)))
    first = version(path)
    toys.cache(ds, path)
    assert version(path) == first
    with pytest.warns(UserWarning, match="is rebuilt, since .* changed"):
        after = toys.cache(ds := CHANGES[change](tmp_path, 3), path)
    assert plain(list(after)) == plain(list(toys.cache(ds))) != before


@pytest.mark.parametrize("as_stream", [False, True])
def test_rows_are_checked_for_what_no_fingerprint_sees(tmp_path, monkeypatch, as_stream):
    ds = toys.stream([50], range) if as_stream else range(50)
    ds = toys.map(ds, lambda x: x + int(os.environ["SHIFT"]))
    monkeypatch.setenv("SHIFT", "1")
    toys.cache(ds, tmp_path / "c")
    monkeypatch.setenv("SHIFT", "2")
    with pytest.warns(UserWarning, match="row 0 now comes out differently"):
        assert toys.cache(ds, tmp_path / "c")[0] == 2


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_and_seeds_do_not_look_like_changes(tmp_path, workers):
    ds = toys.map(np.arange(700.0), lambda x: x - x.mean() + np.random.rand(), batched=True)
    toys.cache(ds, tmp_path / "c", seed=0, num_workers=workers)
    with warnings.catch_warnings(action="error"):
        toys.cache(ds, tmp_path / "c", seed=0)
    with pytest.warns(UserWarning, match="seed="):
        toys.cache(ds, tmp_path / "c", seed=1)


def test_it_replaces_only_a_cache(tmp_path):
    toys.save([1], tmp_path / "store")
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").write_text("mine")
    for name in "store", "folder", "file", ".":
        with pytest.raises(FileExistsError, match="is no cache"):
            toys.cache([2], tmp_path / name)
    assert list(toys.load(tmp_path / "store")) == [1] and (tmp_path / "file").read_text() == "mine"


def test_a_damaged_cache_is_rebuilt_and_a_failure_keeps_the_old(tmp_path):
    toys.cache(range(5), tmp_path / "c")
    next(tmp_path.glob("c/data-*/0.npy")).unlink()
    with pytest.warns(UserWarning, match="damaged"):
        toys.cache(range(5), tmp_path / "c")
    with pytest.warns(UserWarning), pytest.raises(ZeroDivisionError):
        toys.cache(toys.map(range(5), lambda x: 1 / x), tmp_path / "c")
    assert list(toys.load(tmp_path / "c")) == [0, 1, 2, 3, 4]


SCRIPT = """
    import functools, os, re, sys, threading, time
    import helpers, toys

    STOP, LOCK, SPACE = {"a", "the", "of"}, threading.Lock(), re.compile(" ")

    class Texts:
        def __len__(self):
            return 200

        def __getitem__(self, i):
            with LOCK, open(sys.argv[1] + "/calls", "a") as log:
                log.write(".")
            time.sleep(0.005)
            return f"the word {i}"

    @functools.cache
    def tokenise(text):
        return [helpers.clean(word) for word in SPACE.split(text) if word not in STOP]

    sys.stdout.write(toys.cache(toys.map(Texts(), tokenise), "cache")[100][0][1] + "\\n")
"""


def test_across_runs_and_ranks(tmp_path):
    (tmp_path / "script.py").write_text(textwrap.dedent(SCRIPT))

    def run(helper, *launcher):
        (tmp_path / "helpers.py").write_text(f"def clean(word):\n    return {helper}")
        (tmp_path / "calls").write_text("")
        command = [sys.executable, *launcher, "script.py", tmp_path]
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=environment
        )
        return done.stdout.split(), len((tmp_path / "calls").read_text()), done.stderr

    printed, calls, _ = run(
        "word", "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    )
    assert printed == ["100", "100"] and 200 < calls <= 208
    printed, calls, told = run("word")
    assert printed == ["100"] and calls <= 8 and not told
    printed, calls, told = run("word.replace('100', 'C')")
    assert printed == ["C"] and "the function tokenise, or something that it uses" in told


def test_only_the_settings_that_are_used_count(tmp_path):
    args = types.SimpleNamespace(shift=1, rank=0, root=tmp_path)
    ds = toys.map(range(9), lambda x: x + args.shift + len(args.root.name[:0]))
    toys.cache(ds, tmp_path / "in/c")
    args.rank = 1
    with warnings.catch_warnings(action="error"):
        toys.cache(ds, tmp_path / "in/c")
    args.shift = 2
    with pytest.warns(UserWarning, match=r"since args\.shift, which a function uses, has changed"):
        assert toys.cache(ds, tmp_path / "in/c")[0] == 2


def test_a_tokenizer_s_last_call_does_not_count(tmp_path):
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.BertTokenizer(vocab={"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3})
    ds = toys.map(["a b"], lambda b: tokenizer(b, truncation=True, max_length=8), batched=True)
    toys.cache(ds, tmp_path / "c")
    with warnings.catch_warnings(action="error"):
        toys.cache(ds, tmp_path / "c")
    tokenizer.add_tokens(["z"])
    with pytest.warns(UserWarning, match="since tokenizer,"):
        toys.cache(ds, tmp_path / "c")
