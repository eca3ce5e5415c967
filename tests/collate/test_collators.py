import pickle
from collections import namedtuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader

import toys
from tests.support import Foreign, assert_identical, leaves, needs_cuda, plain, told
from toys.collate import List, Pack, Pad, Stack, Tuple

SEQUENCES = [[1, 2, 3], [4], [5, 6]]
PADDED = torch.tensor([[1, 2, 3], [4, 0, 0], [5, 6, 0]])


def first(ds, collate_fn, load=toys.batches, **options):
    return next(iter(load(ds, len(ds), collate_fn=collate_fn, **options)))


def each_way(collator, cells):
    """The column's batch from a list of cells, packed columns, foreign rows and a stock loader."""
    ds = toys.columns(cells, range(len(cells)))
    yield collator(cells)
    yield first(ds, {0: collator})[0]
    yield first(Foreign((cell, 0) for cell in cells), {0: collator})[0]
    yield first(ds, Tuple(collator, None), DataLoader)[0]


@st.composite
def paddings(draw):
    rank = draw(st.integers(1, 3))
    axes = draw(st.lists(st.integers(0, rank - 1), min_size=1, unique=True))
    size = st.integers(0, 4)
    shape = st.tuples(*[size if a in axes else st.just(draw(size)) for a in range(rank)])
    dtype = draw(st.sampled_from(["int64", "uint8", "float16", "bool", "complex64"]))
    rng = np.random.default_rng(0)
    shapes = draw(st.lists(shape, min_size=1, max_size=4))
    cells = [rng.integers(0, 9, each).astype(dtype) for each in shapes]
    options = {
        "value": draw(st.integers(0, 1)),
        "side": draw(st.sampled_from(["left", "right"])),
        "dtype": draw(st.sampled_from([None, np.complex128])),
        **draw(
            st.sampled_from([{}, {"length": 0}, {"length": 2}, {"round_to": 3}, {"length": 50}])
        ),
    }
    return cells, axes, options, draw(st.booleans())


@given(paddings())
def test_pad_equals_numpys_pad(case):
    cells, axes, options, as_tensors = case
    length, multiple = options.get("length"), options.get("round_to", 1)
    cut = tuple(slice(length if a in axes else None) for a in range(cells[0].ndim))
    kept = [cell[cut] for cell in cells]
    full = np.max([cell.shape for cell in kept], axis=0)
    full[axes] = np.ceil(full[axes] / multiple) * multiple if length is None else length

    def padded(cell, sizes, value):
        widths = [(0, n - m) for m, n in zip(cell.shape, sizes, strict=True)]
        widths = np.fliplr(widths) if options["side"] == "left" else widths
        return np.pad(cell, widths, constant_values=value)

    ordered = sorted(axes)
    expected = (
        np.array([padded(cell, full, options["value"]) for cell in kept], options["dtype"]),
        np.array([np.take(cell.shape, axes) for cell in kept]),
        np.array(
            [padded(np.ones(np.take(c.shape, ordered), bool), full[ordered], 0) for c in kept]
        ),
    )
    pad = Pad(axis=axes, lengths=True, mask=True, **options)
    for batch in each_way(pad, list(map(torch.tensor, cells)) if as_tensors else cells):
        assert_identical(batch, tuple(map(torch.tensor, expected)))
        assert all(tensor.is_contiguous() for tensor in batch)


@pytest.mark.parametrize("kind", [list, tuple, np.array, torch.tensor])
def test_lengths_and_masks_never_come_from_values(kind):
    cells = [kind([4, 0, 0]), kind([0]), kind([])]
    for batch, lengths, mask in each_way(Pad(lengths=True, mask=True), cells):
        assert_identical(batch, torch.tensor([[4, 0, 0], [0, 0, 0], [0, 0, 0]]))
        assert_identical(lengths, torch.tensor([3, 1, 0]))
        assert mask.dtype == torch.bool and mask.tolist() == [[1, 1, 1], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefdFD", ">i4", np.dtype("f8").newbyteorder("<")])
@pytest.mark.parametrize("longest", [3, 70])
def test_every_dtype_is_kept(dtype, longest):
    cells = [np.ones(longest, dtype), np.ones(1, dtype)]
    expected = np.array([[1] * longest, [0] * (longest - 1) + [1]], np.dtype(dtype).name)
    for batch in each_way(Pad(side="left"), cells):
        assert_identical(batch.numpy(), expected)


def test_a_batch_of_empty_lists_is_integer():
    for batch in each_way(Pad(length=2), [[], []]):
        assert_identical(batch, torch.zeros(2, 2, dtype=torch.int64))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([[2**53 + 1], [1, 2]], np.array([[2**53 + 1, 0], [1, 2]])),
        ([[1], [0.1, 2]], np.array([[1, 0], [0.1, 2]])),
        ([[], [[1, 2]]], np.array([[[0, 0]], [[1, 2]]])),
        ([np.zeros(0), np.ones((1, 2), np.int8)], np.int8([[[0, 0]], [[1, 1]]])),
        ([np.uint8([1]), np.int16([-1, 2])], np.int16([[1, 0], [-1, 2]])),
        ([torch.ByteTensor([1]), np.int16([-1, 2])[::-1]], np.int16([[1, 0], [2, -1]])),
        ([np.array([1], ">i4"), np.array([2, 3], ">i4")], np.int32([[1, 0], [2, 3]])),
        ([[torch.ones(1)], [torch.ones(1)] * 2], np.float32([[[1], [0]], [[1], [1]]])),
        ([range(1, 3), range(0)], np.array([[1, 2], [0, 0]])),
    ],
)
def test_unlike_cells_lose_nothing(cells, expected):
    for batch in each_way(Pad(), cells):
        assert_identical(batch, torch.tensor(expected))


def test_a_last_axis_and_images():
    clips = [torch.ones(2, 5000), torch.ones(2, 3000)]
    for batch, lengths in each_way(Pad(axis=-1, lengths=True), clips):
        assert (batch.shape, batch.sum(), lengths.tolist()) == ((2, 2, 5000), 16000, [5000, 3000])
    image = pytest.importorskip("PIL.Image")
    photos = [image.new("RGB", size, (1, 1, 1)) for size in [(4, 2), (1, 3)]]
    batch, mask = Pad(axis=(0, 1), length=(3, 2), mask=True)(photos)
    assert batch.dtype == torch.uint8 and batch.shape == (2, 3, 2, 3)
    assert mask.tolist() == batch[..., 0].tolist() == [[[1, 1], [1, 1], [0, 0]], [[1, 0]] * 3]


@pytest.mark.parametrize(
    "make",
    [
        lambda t: t.bfloat16(),
        lambda t: t.float().requires_grad_(),
        pytest.param(lambda t: t.cuda(), marks=needs_cuda),
    ],
)
def test_tensors_that_numpy_cannot_hold(make):
    cells = [make(torch.tensor(cell)) for cell in SEQUENCES]
    for batch, mask in each_way(Pad(-1, mask=True), cells):
        assert_identical(batch, pad_sequence(cells, batch_first=True, padding_value=-1))
        assert (batch.requires_grad, mask.device) == (cells[0].requires_grad, cells[0].device)
    assert_identical(Pack()(cells).data, pack_sequence(cells, enforce_sorted=False).data)


def test_a_gradient_survives_cells_without_one():
    cell = torch.ones(2, requires_grad=True)
    Pad()([torch.ones(1), cell]).sum().backward()
    assert cell.grad.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(-1, "uint8"), (0.5, "int64"), (np.nan, "int64"), (2, "bool"), (-1e9, "float16")],
)
def test_a_value_that_does_not_fit_is_refused(value, dtype):
    ds = toys.columns(x=[np.ones(2, dtype), np.ones(1, dtype)])
    with pytest.raises(ValueError, match=rf"column 0 \('x'\) with {value}.*{dtype}"):
        first(ds, {"x": Pad(value)})
    with pytest.raises(ValueError, match=dtype):
        Pad(value, dtype=dtype)
    assert_identical(
        first(ds, Pad(value, dtype=float)), torch.tensor(np.float64([[1, 1], [1, value]]))
    )


@pytest.mark.parametrize("collator", [Pad(dtype=torch.uint8), Stack("uint8")])
@pytest.mark.parametrize("odd", [256, -1, np.nan])
def test_a_conversion_never_wraps_around(collator, odd):
    with pytest.raises(ValueError, match=f"uint8: row 2 holds {odd}"):
        first(toys.columns([[0, 255], [1, 2], [3, odd]]), {0: collator})


def test_stack_keeps_the_batch_first():
    for batch in each_way(Stack(), [[1, 2], [3, 4]]):
        assert_identical(batch, torch.tensor([[1, 2], [3, 4]]))
    for batch in each_way(Stack(np.float64), [1, 0.1]):
        assert batch.tolist() == [1, 0.1]
    for batch in each_way(Stack(torch.bfloat16), [torch.ones(2), torch.ones(2)]):
        assert_identical(batch, torch.ones(2, 2, dtype=torch.bfloat16))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("collator", [Stack(), Pad()])
def test_reversed_and_read_only_cells(collator):
    cells = [np.arange(2)[::-1], np.broadcast_to(7, 2)]
    for batch in each_way(collator, cells):
        assert batch.tolist() == [[1, 0], [7, 7]]


@pytest.mark.parametrize("trailing", [(), (2,)])
def test_pack_equals_torchs(trailing):
    rng = np.random.default_rng(0)
    cells = [torch.tensor(rng.random((n, *trailing))) for n in rng.integers(1, 9, 40)]
    for packed in each_way(Pack(), cells):
        assert_identical(packed, pack_sequence(cells, enforce_sorted=False))
        assert_identical(pad_packed_sequence(packed, batch_first=True)[0], Pad()(cells))


def test_list_keeps_cells_apart():
    for cells in SEQUENCES, ["a", None, 1], [(1,), ("a",)]:
        for batch in each_way(List(), cells):
            assert type(batch) is list and plain(batch) == plain(cells)


@pytest.mark.parametrize("collator", [Pad(), Stack(), List(), Pack()])
@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_a_batch_shares_nothing_with_its_source(collator, kind):
    cells = [kind([1, 2]), kind([3, 4]), kind([5])]
    for ds in toys.columns(cells), Foreign((cell,) for cell in cells):
        for rows in [0], [0, 1]:
            for leaf in leaves(first(toys.subset(ds, rows), {0: collator})):
                leaf[...] = 0
        assert plain(list(toys.subset(ds, [0, 1]))) == [[[1, 2]], [[3, 4]]]


@pytest.mark.parametrize("load", [DataLoader, toys.batches])
@pytest.mark.parametrize(
    "ds",
    [
        SEQUENCES,
        toys.columns(SEQUENCES),
        toys.columns(text=SEQUENCES),
        toys.zip(Foreign((cell,) for cell in SEQUENCES)),
        toys.map(["1 2 3", "4", "5 6"], lambda line: list(map(int, line.split()))),
        [namedtuple("Row", "text")(cell) for cell in SEQUENCES],
    ],
)
def test_whole_rows_of_one_column(load, ds):
    assert_identical(first(ds, Pad(), load), PADDED)


@pytest.mark.parametrize("load", [DataLoader, toys.batches])
@pytest.mark.parametrize("collator", [Pad(), Stack(), Pack()])
def test_whole_rows_of_several_columns_are_refused(load, collator):
    name = type(collator).__name__
    with pytest.raises(ValueError, match=rf"rows have 2.*collate_fn=\{{'text': {name}\(\)\}}"):
        first(toys.columns(text=SEQUENCES, y=[0, 1, 0]), collator, load)


@pytest.mark.parametrize("load", [DataLoader, toys.batches])
@pytest.mark.parametrize("workers", [0, 1])
def test_tuple_gives_one_entry_a_column(load, workers):
    ds = toys.columns(text=SEQUENCES, y=[0, 1, 0], name=list("abc"), z=[1, 2, 3])
    batch = first(ds, Tuple(Pad(lengths=True), None, List(), sum), load, num_workers=workers)
    expected = (PADDED, torch.tensor([3, 1, 2])), torch.tensor([0, 1, 0]), list("abc"), 6
    assert_identical(batch, expected)


def test_collators_compare_by_value_and_pickle():
    def make():
        return [Pad(axis=[0, 1], dtype="int32"), Pad(), Stack(), List(), Pack(), Tuple(Pad(), None)]

    assert pickle.loads(pickle.dumps(make())) == make()
    assert len({*make(), *make()}) == 6
    parts = [toys.hint(toys.columns([[0.5], []]), collate_fn={0: Pad(float("nan"))}) for _ in "ab"]
    (batch,) = next(iter(toys.batches(toys.concat(*parts), 4)))
    assert batch.isnan().ravel().tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("collator", "cells", "message"),
    [
        (Pad(), [np.ones((1, 2)), np.ones((2, 3))], r"row 1 has shape \(2, 3\).*axis=\(0, 1\)"),
        (Pad(), [np.ones((2, 2)), np.ones((2, 3))], r"Pad\(axis=1\)"),
        (Pad(), [np.ones(2), np.ones((2, 3))], "row 1 has shape.*same number of axes"),
        (Pad(), [[1], ["a"]], "row 1 holds a list.*Vocab"),
        (Pad(), [[1], None], "row 1 holds a NoneType"),
        (Pad(), ["ab", "c"], "row 0 holds a str"),
        (Pad(), [[], 3], "same number of axes"),
        (Pad(), [1, 2], "row 0 has 0 axes"),
        (Pad(axis=1), SEQUENCES, "axis=1: row 0 has 1 axes"),
        (Pad(axis=(0, -1)), SEQUENCES, "each once"),
        (Pack(), [[1], [], [2]], "row 1 is empty"),
        (Stack(), SEQUENCES, r"row 1 has shape \(1,\).*Pad"),
        (Stack(), ["a", "b"], "row 0 holds a str"),
    ],
)
def test_errors_name_the_row_and_the_column(collator, cells, message):
    for ds in toys.columns(x=cells), Foreign({"x": cell} for cell in cells):
        with pytest.raises(ValueError, match=message) as caught:
            first(ds, {"x": collator})
        assert "column 0 ('x')" in told(caught.value)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Pad("x"), "must be a number"),
        (lambda: Pad(side="both"), "side"),
        (lambda: Pad(lengths=50), "length= sets"),
        (lambda: Pad(length=True), "length must be an integer"),
        (lambda: Pad(length=(1, 2)), "one size for each"),
        (lambda: Pad(length=10, round_to=8), "no multiple"),
        (lambda: Pad(round_to=0), "round_to"),
        (lambda: Pad(axis=()), "axis"),
        (lambda: Stack(str), "dtype"),
        (lambda: Tuple(Pad), "pass an instance"),
        (lambda: Tuple(Pad())([([1], 2)]), "1 collator.*2 column"),
        (lambda: Pad()([]), "empty batch"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
