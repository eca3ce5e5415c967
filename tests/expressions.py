"""Random expressions, each beside a model of it that is made of plain lists.

To add an operation, write one function under ``@operation``: it does the same to ``a.dataset`` and
to ``a.rows``, or returns ``a`` where it does not apply. The laws and the stateful test use it.
"""

import copy
import pickle
import random
import re
import zlib
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np
import torch
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, Subset

import toys
from tests.leaves import new_file, sources
from tests.model import cells, is_numeric, names, packed, stacked, stacks
from tests.support import plain
from toys.core.origins import is_shuffled, levels_of
from toys.sources import adapt
from toys.strategies import indices

OPERATIONS = []
LENGTHS = st.sampled_from([3, 2, 1, 0, 4, 5, 6, 7])
SEEDS = st.integers(0, 9)
MOST_ROWS = 40


def operation(weight=1, *, other=False, **choices):
    """Register a function of (draw, a, **choices); with ``other``, of (draw, a, b, **choices).

    ``choices`` are drawn once, and kept when the expression is built again over new sources.
    """

    def register(function):
        function.choices, function.takes_other = st.fixed_dictionaries(choices), other
        OPERATIONS.extend([function] * weight)
        return function

    return register


def apply(draw, function, choices, a, b=None):
    def again(draw, length):
        twin = a.again(draw, length)
        if function in (concat, mix, concat_other):  # Their twins would double at each level.
            return twin
        return apply(draw, function, choices, twin, b and b.again(draw, len(twin.rows)))

    return replace(function(draw, a, *([b] if b else []), **choices), again=again)


def with_rows(a, dataset, positions, code):
    return replace(a, dataset=dataset, rows=[a.rows[i] for i in positions], code=code)


def with_each(a, dataset, change, code):
    rows = list(map(change, a.rows))
    return replace(a, dataset=dataset, rows=rows, specimen=change(a.specimen), code=code)


def fingerprint(value):
    """A small number that depends on every value in a row or cell, but on no order of keys."""
    value = plain(value)
    return zlib.crc32(repr(sorted(value.items()) if isinstance(value, dict) else value).encode())


def key_for(a, position, by_name):
    """The position or name of a column that every row has, or None."""
    if not all(-len(cells(row)) <= position < len(cells(row)) for row in a.all_rows):
        return None
    found = {names(row)[position] for row in a.all_rows}
    name = found.pop()
    is_unique = not found and all(names(row).count(name) == 1 for row in a.all_rows)
    return name if by_name and name and is_unique else position


def table(a):
    """The columns, if every row has the same ones and each holds numbers of one shape."""
    if len({names(row) for row in a.all_rows}) == 1:
        columns = list(zip(*map(cells, a.all_rows), strict=True))
        return columns if all(map(stacks, columns)) else None
    return None


@contextmanager
def unlogged(a):
    """For the operations that are about values, and so may read."""
    logs = [list(source.asked) for source in a.foreign]
    yield
    for source, log in zip(a.foreign, logs, strict=True):
        source.asked[:] = log


COLUMN = {"position": st.sampled_from([0, -1, 1, -2]), "by_name": st.booleans()}


@operation(4, how=st.sampled_from(["toys", "toys", "tensor", "range", "Subset"]))
def subset(draw, a, how):
    n = len(a.rows)
    if draw(st.booleans()):
        index = draw(indices(n))
    else:  # Keeps enough rows for the next operation to get wrong.
        index = np.random.default_rng(draw(SEEDS)).integers(-n, max(n, 1), n).tolist()
    positions = np.arange(n)[index].tolist()
    if isinstance(index, slice):
        index = range(n)[index] if how in ("range", "Subset") else index
    elif how == "Subset" and np.asarray(index).dtype == bool:
        index = positions
    elif how == "tensor":
        index = torch.tensor(index, dtype=None if len(index) else torch.int64)
    if how == "Subset" and isinstance(index, np.ndarray):
        index = index.tolist()
    function = Subset if how == "Subset" else toys.subset
    code = f"{function.__name__}({a.code}, {index!r})"
    return with_rows(a, function(a.dataset, index), positions, code)


@operation(2, start=st.integers(0, 2), step=st.sampled_from([1, 1, -1, 2]))
def sliced(draw, a, start, step):
    part = slice(start, draw(st.sampled_from([None, -1]))) if step == 1 else slice(None, None, step)
    code = f"subset({a.code}, {part})"
    return with_rows(a, toys.subset(a.dataset, part), range(len(a.rows))[part], code)


def joinable(a, b):
    found = {names(row) for row in a.all_rows + b.all_rows}
    return len(a.rows + b.rows) <= MOST_ROWS and (len(found) == 1 or not any(map(any, found)))


def joined(a, b, join=toys.concat):
    if not joinable(a, b):
        return a
    dataset = join(a.dataset, b.dataset)
    code = f"{join.__name__}({a.code}, {b.code})"
    return replace(
        a, dataset=dataset, rows=a.rows + b.rows, code=code, foreign=a.foreign + b.foreign
    )


def concat_dataset(*parts):
    return ConcatDataset(parts)


def concat_reordered(first, second):
    return toys.concat(first, toys.select(second, *toys.names(first)[::-1]))


@operation(4, how=st.sampled_from(["toys", "toys", "torch", "reordered"]))
def concat(draw, a, how):
    b = a.again(draw, draw(LENGTHS))
    keys = names(a.specimen)
    is_named = all(keys) and len(set(keys)) == len(keys) > 1 and not hasattr(a.specimen, "_fields")
    if how == "reordered" and is_named and a.rows and not (a.foreign or "mark(" in a.code):
        return joined(a, b, concat_reordered)
    return joined(a, b, concat_dataset if how == "torch" else toys.concat)


@operation(other=True)
def concat_other(draw, a, b):
    # Unlike dtypes become one, which tests/test_meaning_laws.py models.
    pairs = zip(*[adapt(each.dataset).schema.column_meanings for each in (a, b)], strict=False)
    is_cast = any(len({str(m.dtype) for m in pair} - {"None"}) > 1 for pair in pairs)
    return a if is_cast else joined(a, b)


@operation(seed=SEEDS, weights=st.sampled_from([None, [1, 1], [3, 1]]))
def mix(draw, a, seed, weights):
    b = a.again(draw, draw(LENGTHS))
    if not joinable(a, b):
        return a
    both, n = joined(a, b), len(a.rows)
    options = {"seed": seed, "weights": weights if a.rows and b.rows else None}
    order = list(toys.mix(range(n), range(n, len(both.rows)), **options))
    assert options["weights"] or sorted(order) == list(range(len(both.rows)))
    code = f"mix({a.code}, {b.code}, **{options})"
    return with_rows(both, toys.mix(a.dataset, b.dataset, **options), order, code)


@operation(seed=SEEDS)
def shuffle(draw, a, seed):
    order = list(toys.shuffle(range(len(a.rows)), seed=seed))
    assert sorted(order) == list(range(len(a.rows)))
    return with_rows(
        a, toys.shuffle(a.dataset, seed=seed), order, f"shuffle({a.code}, seed={seed})"
    )


@operation(20, times=st.sampled_from([2, 3, 1, 0]))
def repeat(draw, a, times):
    if len(a.rows) * times > MOST_ROWS:
        return a
    order = list(range(len(a.rows))) * times
    return with_rows(a, toys.repeat(a.dataset, times), order, f"repeat({a.code}, {times})")


@operation(part=st.integers(0, 1), seed=SEEDS, shuffled=st.booleans())
def split(draw, a, part, seed, shuffled):
    n = len(a.rows)
    if n < 2:
        return a
    options = {"seed": seed, "shuffle": shuffled, "groups": range(n) if shuffled else None}
    # Which rows go together depends on their origins, which tests/test_leak_laws.py models.
    numbers = adapt(range(n)).rooted(adapt(a.dataset).origin())
    try:
        parts = [list(each) for each in toys.split(numbers, [0.6, 0.4], **options)]
    except ValueError as error:
        assert re.search(r"both sides|1 group|overlap those", str(error))
        return a
    assert sorted(parts[0] + parts[1]) == list(range(n)) or re.search("windows|pack", a.code)
    dataset = toys.split(a.dataset, [0.6, 0.4], **options)[part]
    return with_rows(a, dataset, parts[part], f"split({a.code}, [0.6, 0.4], **{options})[{part}]")


@operation(whole=st.booleans(), **COLUMN)
def filtered(draw, a, whole, position, by_name):
    key = None if whole else key_for(a, position, by_name)
    with unlogged(a):
        dataset = toys.filter(a.dataset, lambda value: fingerprint(value) % 3, column=key)
    values = a.rows if key is None else [cells(row)[position] for row in a.rows]
    kept = [i for i, value in enumerate(values) if fingerprint(value) % 3]
    return with_rows(a, dataset, kept, f"filter({a.code}, ..., column={key!r})")


@operation(4, other=True, swap=st.booleans())
def zipped(draw, a, b, swap):
    if isinstance(a.specimen, dict) and set(names(a.specimen)) & set(names(b.specimen)):
        return a
    n = min(len(a.rows), len(b.rows))
    a, b = (
        x
        if len(x.rows) == n
        else with_rows(x, toys.subset(x.dataset, range(n)), range(n), f"{x.code}[:{n}]")
        for x in ((b, a) if swap else (a, b))
    )
    specimen, *rows = [
        packed(names(x) + names(y), cells(x) + cells(y), x, y)
        for x, y in zip(a.all_rows, b.all_rows, strict=True)
    ]
    code, foreign = f"zip({a.code}, {b.code})", a.foreign + b.foreign
    dataset = toys.zip(a.dataset, b.dataset)
    return replace(a, dataset=dataset, rows=rows, specimen=specimen, code=code, foreign=foreign)


@operation(
    4,
    wanted=st.sampled_from([(0,), (-1,), (1,), (-1, 0), (1, 0), (-2,), (0, 2)]),
    by_name=st.booleans(),
)
def select(draw, a, wanted, by_name):
    keys = [key_for(a, position, by_name) for position in wanted]
    if None in keys or any(len(cells(row)) < len(wanted) for row in a.all_rows):
        return a

    def change(row):
        return packed([names(row)[j] for j in wanted], [cells(row)[j] for j in wanted], row)

    return with_each(a, toys.select(a.dataset, *keys), change, f"select({a.code}, *{keys})")


def _are_named_alike(a):
    keys = names(a.specimen)
    is_one = len({names(row) for row in a.all_rows}) == 1
    return is_one and keys and all(keys) and len(set(keys)) == len(keys)


@operation(2, replaces=st.booleans(), given=st.sampled_from(["function", "values"]))
def assign(draw, a, replaces, given):
    keys = names(a.specimen)
    if not _are_named_alike(a) or ("new" in keys and not replaces):
        return a
    name = keys[0] if replaces else "new"

    def value(row):
        return fingerprint(cells(row)[-1]) % 200

    def change(row):
        columns = dict(zip(keys, cells(row), strict=True)) | {name: value(row)}
        return packed(list(columns), list(columns.values()), row)

    column = value if given == "function" else np.array(list(map(value, a.rows)), int).tolist()
    dataset = toys.assign(a.dataset, **{name: column})
    return with_each(a, dataset, change, f"assign({a.code}, {name}=<{given}>)")


@operation(2)
def rename_and_drop(draw, a):
    keys = names(a.specimen)
    if not _are_named_alike(a) or len(keys) < 2:
        return a

    def change(row):
        return packed([*keys[1:-1], keys[0]], cells(row)[1:], row)

    dataset = toys.drop(a.dataset, keys[0]).rename({keys[-1]: keys[0]})
    return with_each(a, dataset, change, f"rename_and_drop({a.code})")


def _spoil(cell):
    """Change a cell in place, which must not reach the source."""
    if getattr(cell, "ndim", 0):
        cell[...] = 1
    return cell


_CELL_FUNCTIONS = {
    "to a number": lambda cell: fingerprint(cell) % 200,
    "to text": lambda cell: str(plain(cell)),
    "to a list": lambda cell: [7] * (1 + fingerprint(cell) % 2),
    "in place": _spoil,
}


def _with_cell(row, position, cell):
    values = cells(row)
    values[position] = np.array(cell) if type(cell) is list else cell
    return packed(names(row), values, row)


@operation(2, name=st.sampled_from(list(_CELL_FUNCTIONS)), **COLUMN)
def map_column(draw, a, name, position, by_name):
    key, function = key_for(a, position, by_name), _CELL_FUNCTIONS[name]
    if key is None or (
        name == "in place" and any(type(cells(r)[position]) is list for r in a.all_rows)
    ):
        return a

    def change(row):
        return _with_cell(row, position, function(copy.deepcopy(cells(row)[position])))

    code = f"map({a.code}, <{name}>, column={key!r})"
    return with_each(a, toys.map(a.dataset, function, column=key), change, code)


_ROW_FUNCTIONS = {
    "same": lambda row: tuple(row) if type(row).__name__ in ("Row", "Labelled") else row,
    "to a number": lambda row: fingerprint(row) % 200,
    "to a tuple": lambda row: (fingerprint(row) % 200, "t"),
    "to a dict": lambda row: {"m": np.full(2, fingerprint(row) % 200), "n": len(cells(row))},
    "to an array": lambda row: np.full(1 + fingerprint(row) % 2, fingerprint(row) % 200),
}


@operation(24, name=st.sampled_from(list(_ROW_FUNCTIONS)))
def map_rows(draw, a, name):
    function = _ROW_FUNCTIONS[name]

    def change(row):
        result = function(row)
        was_sequence = isinstance(row, list) or getattr(row, "ndim", 0)
        return (result,) if name == "to an array" and not was_sequence else result

    return with_each(a, toys.map(a.dataset, function), change, f"map_rows({a.code}, <{name}>)")


@operation(**COLUMN)
def map_batched(draw, a, position, by_name):
    key = key_for(a, position, by_name)
    if key is None or not stacks([cells(row)[position] for row in a.all_rows]):
        return a

    def change(row):
        return _with_cell(row, position, stacked([cells(row)[position]]))

    dataset = toys.map(a.dataset, lambda batch: batch[:, None], column=key, batched=True)
    return with_each(a, dataset, change, f"map({a.code}, <new axis>, column={key!r}, batched=True)")


@operation(2, size=st.integers(1, 3), step=st.integers(1, 3), ahead=st.sampled_from([0, 0, 1, 2]))
def windows(draw, a, size, step, ahead):
    # Windows of a random split, a shuffle or a mix are refused.
    origin = adapt(a.dataset).origin()
    if not table(a) or any(each.get("sample") for each in levels_of(origin)) or is_shuffled(origin):
        return a

    # So is the future of a column that may be a new feature.
    has_no_future = "future" in names(a.specimen) or adapt(a.dataset).lineage.assigned
    span = size + (ahead := 0 if has_no_future else ahead)

    def window(rows):
        columns = list(zip(*map(cells, rows), strict=True))
        parts = [column[:size] for column in columns] + [columns[-1][size:]] * bool(ahead)
        future = ("future" if any(names(rows[0])) else None,) * bool(ahead)
        return packed(tuple(names(rows[0])) + future, map(stacked, parts), *rows)

    rows = [window(a.rows[i : i + span]) for i in range(0, len(a.rows) - span + 1, step)]
    dataset = toys.windows(a.dataset, size, step=step, ahead=ahead)
    code = f"windows({a.code}, {size}, step={step}, ahead={ahead})"
    return replace(a, dataset=dataset, rows=rows, specimen=window([a.specimen] * span), code=code)


@operation(2)
def flat_mapped(draw, a):
    """Each row none, once or twice, as a tuple of its fingerprint and the piece's number."""

    def pieces(row):
        return [(fingerprint(row) % 200, k) for k in range(fingerprint(row) % 3)]

    rows = [piece for row in a.rows for piece in pieces(row)]
    if not 0 < len(rows) <= MOST_ROWS:
        return a
    with unlogged(a):
        dataset = toys.flat_map(a.dataset, pieces)
    return replace(a, dataset=dataset, rows=rows, specimen=rows[0], code=f"flat_map({a.code})")


@operation(2, size=st.integers(1, 5))
def packed_end_to_end(draw, a, size):
    """A short sequence for each row, laid end to end."""

    def sequence(row):
        return {"s": np.full(fingerprint(row) % 4, fingerprint(row) % 200)}

    items = [(k, x) for k, row in enumerate(a.rows) for x in sequence(row)["s"]]
    if not 0 < len(items) <= MOST_ROWS:
        return a
    rows = []
    for start in range(0, len(items), size):
        owners, values = zip(*items[start : start + size], strict=True)
        positions = [k - owners.index(owner) for k, owner in enumerate(owners)]
        rows.append({"s": np.array(values), "position_ids": np.array(positions)})
    with unlogged(a):
        dataset = toys.pack(toys.map(a.dataset, sequence), size, cut=True)
    return replace(a, dataset=dataset, rows=rows, specimen=rows[0], code=f"pack({a.code}, {size})")


def _vector(values):
    """NumPy's promotion, which unlike torch's rounds no integer to float32."""
    vector = np.concatenate([np.ravel(np.asarray(value)) for value in values])
    return torch.from_numpy(vector) if any(map(torch.is_tensor, values)) else vector


@operation(2, supervised=st.booleans())
def flatten(draw, a, supervised):
    rows = list(map(cells, a.all_rows))
    if not all(len(row) > supervised and all(map(is_numeric, row)) for row in rows):
        return a

    def change(row):
        *features, last = cells(row)
        if not supervised:
            return (_vector([*features, last]),)
        return _vector(features), _vector([last]) if np.ndim(last) else last

    with unlogged(a):
        dataset = toys.flatten(a.dataset, supervised)
    return with_each(a, dataset, change, f"flatten({a.code}, {supervised})")


@operation()
def hint(draw, a):
    return replace(a, dataset=toys.hint(a.dataset), code=f"hint({a.code})")


@operation()
def pickled(draw, a):
    clone = pickle.loads(pickle.dumps(toys.concat(a.dataset)))
    return replace(a, dataset=clone, code=f"pickled({a.code})")


@operation()
def cached(draw, a):
    if not a.rows:  # It would have no row to learn its columns from.
        return a
    with unlogged(a):
        dataset = toys.cache(a.dataset)
    return replace(a, dataset=dataset, specimen=a.rows[0], code=f"cache({a.code})")


@operation()
def stored(draw, a):
    if not a.rows or len({(type(row), names(row)) for row in a.rows}) > 1:
        return a
    with unlogged(a):
        toys.save(a.dataset, path := new_file())

    def change(row):  # A store holds no classes, so a namedtuple keeps only its names.
        return packed(names(row), row, row) if hasattr(row, "_fields") else row

    return with_each(replace(a, specimen=a.rows[0]), toys.load(path), change, f"stored({a.code})")


def _noise(value, rng=None):
    """Depends on the value and on every generator, so any change in the order of draws shows."""
    draws = [torch.rand(()).item(), np.random.rand(), random.random()] if rng is None else []
    return fingerprint(value) % 200 + sum(draws or [rng.random()])


def _randomised(a, function, whole, position, by_name):
    """The model's rows hold 0.0 wherever the dataset's are random."""
    key = None if whole else key_for(a, position, by_name)

    def change(row):
        return 0.0 if key is None else _with_cell(row, position, 0.0)

    code = f"{function.__name__}({a.code}, <noise>, column={key!r})"
    return with_each(a, function(a.dataset, _noise, column=key), change, code)


@operation(0, whole=st.sampled_from([False, False, True]), **COLUMN)
def random_map(draw, a, **where):
    return _randomised(a, toys.map, **where)


@operation(0, whole=st.sampled_from([False, False, True]), **COLUMN)
def augment(draw, a, **where):
    return _randomised(a, toys.augment, **where)


def collate_marks(column):
    return ["marked", *column]


@operation(0, **COLUMN)
def mark(draw, a, position, by_name):
    """Fill a column with stars, and hint a collator for it alone."""
    key = key_for(a, position, by_name)
    if key is None or toys.concat(a.dataset).hints:  # A second hint would replace the first.
        return a
    starred = toys.map(a.dataset, lambda _: "*", column=key)
    dataset = toys.hint(starred, collate_fn={key: collate_marks})
    code = f"mark({a.code}, {key!r})"
    return with_each(a, dataset, lambda row: _with_cell(row, position, "*"), code)


@cache
def leaf(number):
    return sources(f"c{number}_")


def grow(draw, operations, depth, length, numbers):
    """A source and up to ``depth`` operations on it."""
    example = draw(leaf(next(numbers)))(draw, length)
    for function in draw(st.lists(operations, min_size=min(depth, 1), max_size=depth)):
        other = None
        if function.takes_other:
            other = grow(
                draw, operations, draw(st.integers(0, depth // 2)), len(example.rows), numbers
            )
        example = apply(draw, function, draw(function.choices), example, other)
    return example


@st.composite
def examples(draw, operations=OPERATIONS):
    """Any dataset, bare or composed."""
    depth = draw(st.sampled_from([0, 2, 3, 4, 4, 5]))
    return grow(draw, st.sampled_from(operations), depth, draw(LENGTHS), count())


def random_examples(*randomising, without=()):
    """Datasets whose reads draw random numbers. Only their lengths follow the model."""
    eager = filtered, flat_mapped, packed_end_to_end, cached, stored
    lazy = [each for each in OPERATIONS if each not in (*eager, *without)]
    return examples(lazy + list(randomising) * (len(lazy) // 2 // len(randomising)))


def marked_examples():
    """Datasets in which exactly the columns of stars have a hinted collator."""
    moving = [subset, concat, shuffle, repeat, hint, pickled, cached, *[zipped, select, mark] * 4]
    return examples(moving)


@st.composite
def views(draw):
    """A toys view."""
    example = draw(examples())
    return replace(example, dataset=toys.concat(example.dataset))
