import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import toys
from tests.support import Foreign
from toys.core.limits import MOST_DEPTH, MOST_MANIFEST_BYTES

NESTINGS = {
    "rows": lambda ds: toys.map(ds, tuple),
    "column": lambda ds: toys.map(ds, abs, column=0),
    "batched": lambda ds: toys.map(ds, abs, column=0, batched=True),
    "between subsets": lambda ds: toys.concat(toys.map(ds, abs, column=0)[::-1], ds[:0]),
    "select": lambda ds: toys.select(toys.map(ds, abs, column=0), 0, 1),
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
@pytest.mark.parametrize("source", [toys.columns(np.ones(2), [1, 1]), Foreign([(1, 1)] * 2)])
def test_the_deepest_view_works_and_a_deeper_one_is_refused(source, nest):
    ds, rounds = toys.concat(source), 0
    with pytest.raises(RecursionError, match=f"at most {MOST_DEPTH} deep"):
        for rounds in range(10_000):  # noqa: B007
            ds = nest(ds)
    assert rounds >= MOST_DEPTH // 2 - 1
    for view in (ds, pickle.loads(pickle.dumps(ds)), copy.deepcopy(ds)):
        assert view[0] == (1, 1) and toys.shape(view) == ((), ())
        assert next(iter(toys.batches(view, 2)))[0].tolist() == [1, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_what_is_too_large_is_refused_in_little_memory_and_time(tmp_path):
    with open(tmp_path / "manifest.json", "wb") as manifest:
        manifest.truncate(2**35)
    code = """
import resource, sys, toys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
huge = toys.repeat(toys.columns([[1]]), 10**12)
assert next(iter(toys.batches(huge, 2)))[0].tolist() == [[1], [1]]
for call in [
    lambda: toys.repeat(huge, 10**12),
    lambda: toys.concat(*[toys.repeat(huge, 10**6)] * 10),
    lambda: toys.split(huge, 0.5),
    lambda: toys.split(range(10**12), 0.5, stratify=0),
    lambda: toys.mix(huge, length=10**19),
    lambda: toys.filter(huge, bool),
    lambda: toys.arrays(huge),
    lambda: toys.lengths(huge),
    lambda: toys.batches(huge, bucket=0),
    lambda: toys.cache(huge),
    lambda: toys.load(sys.argv[1]),
]:
    try:
        call()
    except OverflowError as error:
        print("at most" in str(error))
"""
    told = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert told.split() == ["True"] * 11


def test_no_store_is_written_that_could_not_be_opened(tmp_path):
    with pytest.raises(OverflowError, match="manifest holds at most"):
        toys.save([{"k" * MOST_MANIFEST_BYTES: 1}], tmp_path / "store")
    assert not list(tmp_path.iterdir())
