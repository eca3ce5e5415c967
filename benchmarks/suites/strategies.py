"""Generating and comparing datasets, beside what people write by hand."""

from operator import attrgetter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.utils.data import StackDataset

import toys
from benchmarks.harness import Case
from benchmarks.peers import Pairs, same, stack_pairs
from benchmarks.suites.core import labelled
from toys.strategies import datasets, indices
from toys.testing import assert_datasets_equal


def hundred(strategy):
    """Draw 100 examples, with every health check on."""

    def run():
        seen = []

        @settings(max_examples=100, database=None, deadline=None)
        @given(strategy)
        def test(example):
            seen.append(None)

        test()
        return len(seen)

    return run


def by_hand(shape, least=0):
    """A pair of plain arrays, which is far less than datasets() covers."""
    finite = {"allow_nan": False, "allow_infinity": False}
    return st.integers(least, least + 20).flatmap(
        lambda n: st.tuples(
            arrays("float32", (n, *shape), elements=finite), arrays("float32", n, elements=finite)
        )
    )


def generating(name, strategy, peer=None):
    peers = {} if peer is None else {"plain Hypothesis": hundred(peer)}
    return Case(
        f"100 examples: {name}",
        hundred(strategy),
        peers,
        check=np.testing.assert_equal,
        drain=False,
        budget=None if peers else 2000,
    )


def row_by_row(a, b):
    for i in range(len(a)):
        for x, y in zip(a[i], b[i], strict=True):
            np.testing.assert_array_equal(x, y)


def comparing(name, ours, a, b, arrays_of):
    def whole():
        for x, y in zip(arrays_of(a), arrays_of(b), strict=True):
            assert np.array_equal(x, y)

    return Case(
        f"assert_datasets_equal: {len(a):,} rows {name}",
        lambda: assert_datasets_equal(ours(a), ours(b)),
        {"assert_array_equal on each cell": lambda: row_by_row(a, b), "array_equal": whole},
        check=np.testing.assert_equal,
        drain=False,
    )


def stacked(dataset):
    return stack_pairs([dataset[i] for i in range(len(dataset))])


def cases():
    yield generating("datasets()", datasets())
    yield generating("indices(100)", indices(100), st.lists(st.integers(-100, 99)))
    for shape, least in [((3,), 0), ((3,), 200)]:
        ours = datasets((shape, ()), dtype="float32", min_size=least)
        yield generating(f"{shape} with a label, min_size {least}", ours, by_hand(shape, least))
    for length in 10, 5000:
        X, y = labelled(length, 32)
        a, b = StackDataset(X, y), StackDataset(X.copy(), y.copy())
        parts = attrgetter("datasets")
        yield comparing("in arrays", lambda ds: toys.columns(*ds.datasets), a, b, parts)
        yield comparing("of a foreign class", same, Pairs(*a.datasets), Pairs(*b.datasets), stacked)
