"""A growing pool of expressions that share their sources, held against the list model."""

import pickle
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from torch.utils.data import default_collate

import toys
from tests.expressions import LENGTHS, OPERATIONS, apply, grow, joined, table
from tests.model import cells, model_shape, names
from tests.support import assert_identical, leaves, plain

operations = st.sampled_from(OPERATIONS)
# Counted back from the newest, which makes expressions deep.
ages = st.sampled_from([0, 0, 0, 0, 1, 1, 2, 3, 5])


def check(example):
    """Read a dataset in each way that has code of its own."""
    view, rows = toys.concat(example.dataset), example.rows
    assert_identical(list(view), rows)
    assert_identical([view[i] for i in range(len(rows))], rows)
    assert_identical(
        [row for batch in toys.batches(view, 3, collate_fn=list) for row in batch], rows
    )
    if rows:
        assert toys.shape(view) == model_shape(rows)
        assert toys.names(view) == names(rows[0])
    for source in example.foreign:
        assert all(type(i) is int and 0 <= i < len(source) for i in source.asked)


class Expressions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.pool, self.values, self.numbers = [], [], count()

    def add(self, example):
        name = f"ds{len(self.pool)}"
        note(f"{name} = {example.code}  # should hold {plain(example.rows)}")
        check(example)
        self.pool.append(replace(example, code=name))
        self.values.append(plain(example.rows))  # The rows may share the sources' memory.

    def of_age(self, age):
        return self.pool[-1 - age % len(self.pool)]

    @initialize(data=st.data(), length=LENGTHS)
    def start(self, data, length):
        self.add(grow(data.draw, operations, 0, length, self.numbers))

    @rule(data=st.data(), age=ages, steps=st.lists(operations, min_size=1, max_size=3))
    def operate(self, data, age, steps):
        example = self.of_age(age)
        for step in steps:
            length = len(example.rows)
            other = (
                grow(data.draw, operations, 1, length, self.numbers) if step.takes_other else None
            )
            example = apply(data.draw, step, data.draw(step.choices), example, other)
            self.add(example)
            example = self.of_age(0)

    @rule(first=ages, second=ages)
    def concat_two(self, first, second):
        self.add(joined(self.of_age(first), self.of_age(second)))

    @rule(data=st.data(), age=ages)
    def batch_and_overwrite(self, data, age):
        example = self.of_age(age)
        if not (example.rows and table(example)):
            return
        n = len(example.rows)
        keys = data.draw(st.just([*range(n)]) | st.lists(st.integers(0, n - 1), min_size=1))
        try:
            expected = default_collate([example.rows[i] for i in keys])
        except TypeError, ValueError, RuntimeError:  # Rows that only toys can stack.
            return
        for batch in toys.batches(example.dataset, batch_sampler=[keys, keys]):
            assert_identical(batch, expected)
            for tensor in leaves(batch):
                tensor.fill_(1)

    @rule(age=ages)
    def export_and_overwrite(self, age):
        example = self.of_age(age)
        if example.rows and model_shape(example.rows) is not None:
            arrays = toys.arrays(example.dataset)
            columns = zip(*map(cells, example.rows), strict=True)
            assert [plain(list(array)) for array in arrays] == plain(list(columns))
            for array in arrays:
                array.fill(1)

    @rule(age=ages)
    def pickle_after_reading(self, age):
        example = self.of_age(age)
        check(replace(example, dataset=pickle.loads(pickle.dumps(toys.concat(example.dataset)))))

    def teardown(self):
        """Nothing that happened later has changed an earlier dataset."""
        for example, values in zip(self.pool, self.values, strict=True):
            assert plain(list(toys.concat(example.dataset))) == values


@pytest.mark.hypothesis
@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_expressions_follow_the_model():
    run_state_machine_as_test(Expressions, settings=settings(stateful_step_count=15))
