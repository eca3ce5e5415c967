"""The strategies give what was asked for, reach every awkward case, and shrink well."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from torch.utils.data import DataLoader

import toys
from tests.model import cells
from tests.support import plain, told
from toys.strategies import datasets, indices, shapes
from toys.strategies.backings import KINDS, draw_backing, draw_table
from toys.view import View

# Unlike the profiles of this suite, a user's defaults leave every health check on.
users = settings(settings.get_profile("default"), derandomize=True, database=None, deadline=None)
searching = settings(users, max_examples=2000)
few = settings(max_examples=settings().max_examples // 4)


def reached(strategy, condition):
    return find(strategy, condition, settings=settings(searching, phases=[Phase.generate]))


def arrays_of(ds):
    """Each row as a list of arrays."""
    return [[np.asarray(cell) for cell in cells(ds[i])] for i in range(len(ds))]


def fits(actual, wanted):
    if wanted is None:
        return True
    pairs = zip(actual, wanted, strict=False)
    return len(actual) == len(wanted) and all(w is None or a == w for a, w in pairs)


@users
@given(datasets())
def test_the_defaults_are_finite_and_healthy(ds):
    assert isinstance(ds, toys.Dataset)
    assert all(np.isfinite(cell).all() for row in arrays_of(ds) for cell in row)


@settings(max_examples=3 * settings().max_examples)
@given(
    shapes(), st.booleans(), st.sampled_from([None, None, str]), st.sampled_from(KINDS), st.data()
)
def test_every_backing_holds_the_drawn_values(shape, named, dtype, kind, data):
    names = "abc"[: len(shape)]
    table = draw_table(
        data.draw, dict(zip(names, shape, strict=True)) if named else shape, dtype, None, (0, 6)
    )
    ds = draw_backing(data.draw, table, kind)
    assert len(ds) == table.length
    for i, row in enumerate(arrays_of(ds)):
        assert list(ds[i]) == list(names) if named else not isinstance(ds[i], dict)
        for cell, wanted, column in zip(row, shape, table.columns, strict=True):
            assert fits(cell.shape, wanted)
            np.testing.assert_array_equal(cell, column.cells[i], strict=dtype is None)


@given(datasets(shapes(variable=False), min_size=1), st.integers(1, 4))
@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_a_fixed_shape_suits_a_stock_loader(ds, size):
    assert plain(list(DataLoader(ds, size))) == plain(list(toys.batches(ds, size)))


@few
@given(
    datasets(
        ((st.integers(2, 3),), st.just(())),
        dtype=(torch.float32, st.sampled_from(["int8", "uint16"])),
        elements=({"min_value": 1, "max_value": 2}, 7),
        min_size=st.integers(2, 3),
        max_size=st.just(4),
        kinds=st.sampled_from([["list", "array"], "tensor"]),
    )
)
def test_arguments_are_values_or_strategies(ds):
    assert 2 <= len(ds) <= 4
    assert toys.shape(ds) in (((2,), ()), ((3,), ()))
    for x, y in arrays_of(ds):
        assert x.dtype == np.float32 and ((x >= 1) & (x <= 2)).all()
        assert y.dtype in (np.int8, np.uint16) and y == 7


@pytest.mark.parametrize(
    ("elements", "kind", "allowed"),
    [
        (st.integers(-2, 2), "i", range(-2, 3)),
        (st.sampled_from([0.1, 1e300]), "f", [0.1, 1e300]),
        (st.sampled_from(["a", "bcd"]), "U", ["a", "bcd"]),
        (st.sampled_from([2**53 + 1, 0.5, "a", None]), None, [2**53 + 1, 0.5, "a", None]),
    ],
)
@few
@given(data=st.data())
def test_elements_choose_the_dtype(elements, kind, allowed, data):
    for row in arrays_of(data.draw(datasets(((2,), (None,), ()), elements=elements))):
        for cell in row:
            assert kind in (None, cell.dtype.kind)
            assert all(value in allowed for value in cell.ravel().tolist())


@pytest.mark.parametrize(
    ("shape", "size"), [(((3, 64, 64), ()), 8), (((5,), ()), 1000), (((),) * 300, 3)]
)
@settings(users, max_examples=10)
@given(data=st.data())
def test_large_examples_are_healthy(shape, size, data):
    ds = data.draw(datasets(shape, dtype="float64", min_size=size, max_size=size))
    assert len(ds) == size and toys.shape(ds) == shape


def first_cell(ds):
    return cells(ds[0])[0]


def is_array(ds):
    return isinstance(ds, np.ndarray) and ds.size > 0


MATRICES = ((2,), (2,))
REACHED = {
    "no rows": (datasets(), lambda ds: len(ds) == 0),
    "many rows": (datasets(), lambda ds: len(ds) > 10),
    "scalar rows": (datasets(((),)), lambda ds: len(ds) and np.isscalar(ds[0])),
    "empty cells": (datasets(), lambda ds: len(ds) and 0 in np.shape(first_cell(ds))),
    "varying side": (datasets(), lambda ds: (None,) in (toys.shape(ds) or ())),
    "varying rank": (datasets(), lambda ds: len(ds) and None in (toys.shape(ds) or ())),
    "varying width": (datasets(), lambda ds: len(ds) and toys.shape(ds) is None),
    "Fortran": (datasets(MATRICES, kinds="array"), lambda ds: is_array(ds) and ds.flags.fnc),
    "strided": (datasets(MATRICES, kinds="array"), lambda ds: is_array(ds) and not ds.flags.forc),
    "reversed": (datasets(MATRICES, kinds="array"), lambda ds: is_array(ds) and ds.strides[0] < 0),
    "read-only": (
        datasets(MATRICES, kinds="array"),
        lambda ds: is_array(ds) and not ds.flags.writeable,
    ),
    "tensor": (
        datasets(MATRICES, kinds="tensor"),
        lambda ds: torch.is_tensor(ds) and not ds.is_contiguous(),
    ),
    "__getitems__": (datasets(), lambda ds: hasattr(ds, "__getitems__")),
    "nested": (datasets(), lambda ds: "concat(" in repr(ds) and "zip(" in repr(ds)),
    "NaN": (
        datasets(((),), elements={"allow_nan": True}),
        lambda ds: np.isnan(arrays_of(ds)).any(),
    ),
    "scalar column": (shapes(), lambda shape: () in shape),
    "empty column": (shapes(), lambda shape: (0,) in shape),
    "negative": (indices(5), lambda i: type(i) is list and -5 in i),
    "no index": (indices(5), lambda i: type(i) is np.ndarray and not len(i)),
    "unsigned": (indices(5), lambda i: type(i) is np.ndarray and i.dtype.kind == "u"),
    "mask": (indices(5), lambda i: type(i) is np.ndarray and i.dtype == bool),
    "mask list": (indices(5), lambda i: type(i) is list and any(v is True for v in i)),
    "backwards": (indices(5), lambda i: type(i) is slice and range(5)[i] == range(4, -1, -1)),
}


@pytest.mark.parametrize(("strategy", "condition"), REACHED.values(), ids=REACHED)
def test_awkward_cases_are_reached(strategy, condition):
    assert condition(reached(strategy, condition))


@few
@given(st.sampled_from(KINDS), st.data())
def test_kinds_choose_the_backing(kind, data):
    ds = data.draw(datasets(((2,), (3,)), min_size=1, kinds=kind))
    assert isinstance(ds, list) == (kind == "list")
    assert isinstance(ds, View) == (kind in ("array", "tensor", "view"))
    assert kind == "view" or torch.is_tensor(first_cell(ds)) == (kind == "tensor")


@pytest.mark.parametrize("kind", KINDS)
def test_examples_shrink_and_print_their_data(kind):
    @searching
    @given(datasets(((2,), ()), dtype="int64", kinds=kind))
    def fails(ds):
        assert not any(y >= 123 for _, y in arrays_of(ds))

    with pytest.raises(AssertionError) as caught:
        fails()
    printed = "".join(told(caught.value).split())
    assert "[(array([0,0]),123)]" in printed.replace("np.int64(123)", "123").replace(
        "tensor(123)", "123"
    ).replace("tensor(", "array(")


def test_a_failure_tells_an_arrays_layout():
    @searching
    @given(datasets(((), ()), dtype="int64", kinds="array"))
    def fails(ds):
        assert not is_array(ds) or ds.flags.writeable

    with pytest.raises(AssertionError) as caught:
        fails()
    assert "read-only array" in told(caught.value) and "[[0, 0]]" in told(caught.value)


@few
@given(
    shapes(
        min_columns=2, max_columns=st.just(3), min_dims=1, max_dims=1, min_side=5, variable=False
    )
)
def test_shapes_keep_their_bounds(shape):
    assert len(shape) in (2, 3) and all(5 <= side <= 9 for (side,) in shape)


@given(st.sampled_from([0, 1, 2, 7, 300, 100_000]), st.data())
def test_indices_suit_subset_and_numpy(length, data):
    index = data.draw(indices(st.just(length)))
    chosen = toys.arrays(toys.subset(np.arange(length), index))[0]
    np.testing.assert_array_equal(chosen, np.arange(length)[index])


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (datasets((3, 4)), r"A vector of 3 beside a scalar is \(\(3,\), \(\)\)"),
        (datasets(()), "at least one column"),
        (datasets(((-1,),)), "each side in shape must be an integer of 0 or more, not -1"),
        (datasets({0: ()}), "names in shape must be strings"),
        (datasets(min_size=3, max_size=2), "max_size=2 is below min_size=3"),
        (datasets(min_size=1.5), "min_size must be an integer"),
        (datasets(kinds="frame"), "kinds must be one or more of"),
        (datasets(kinds=[]), "kinds must be one or more of"),
        (datasets(((), ()), dtype=[int]), "dtype has 1 entries, but the shape has 2"),
        (datasets(dtype=torch.bfloat16), "dtype must be one that NumPy has"),
        (shapes(min_dims=2, max_dims=1), "max_dims=1 is below min_dims=2"),
        (indices(-1), "length must be an integer of 0 or more"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments(strategy, message):
    with pytest.raises(InvalidArgument, match=message):
        reached(strategy, lambda _: False)


def test_only_the_strategies_need_hypothesis():
    code = """if True:
        import sys
        sys.modules["hypothesis"] = None
        import inspect, toys.testing
        assert "batches" in dict(inspect.getmembers(toys))
        toys.testing.check_dataset([1, 2])
        toys.testing.assert_datasets_equal([1, 2], range(1, 3))
        print("checked")
        import toys.strategies
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "checked\n" and 'pip install ".[testing]"' in done.stderr


def test_the_example():
    runpy.run_path(
        str(Path(__file__).parents[2] / "examples/test_estimator.py"), run_name="__main__"
    )


@pytest.mark.parametrize(
    ("dtype", "elements"),
    [
        ({"y": "int64", "x": "float32"}, {"x": st.floats(0.2, 0.8), "y": 3}),
        (st.just(("float32", "int64")), ({"min_value": 0.1, "max_value": 0.9}, 3)),
    ],
)
@given(data=st.data())
def test_arguments_by_name_and_bounds_that_need_rounding(dtype, elements, data):
    strategy = datasets({"x": (2,), "y": ()}, dtype=dtype, elements=elements, min_size=1)
    ds = data.draw(strategy)
    x, y = toys.arrays(toys.select(ds, "x", "y"))
    assert x.dtype == np.float32 and 0.1 <= x.min().item() and x.max().item() <= 0.9
    assert y.dtype == np.int64 and set(y) == {3}


def test_most_examples_have_rows_and_max_size_can_be_reached():
    lengths = []

    @given(datasets(((3,), ()), max_size=1000, kinds="array"))
    def record(ds):
        lengths.append(len(ds))

    record()
    assert 0 < lengths.count(0) < len(lengths) / 4 and max(lengths) > 200
