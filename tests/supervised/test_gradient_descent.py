import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss
from torch import nn
from torch.optim import lr_scheduler

import toys
from tests.support import Foreign, generator_states, needs_cuda, told
from toys.model_selection import cross_validate
from toys.supervised import GradientDescentClassifier as Classifier
from toys.supervised import GradientDescentRegressor as Regressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = X @ [1, 2, 3] + 1
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [0, 3])]
SEQUENCES = [RNG.integers(1, 10, RNG.integers(1, 8)).tolist() for _ in range(200)]
HAS_NINE = [9 in each for each in SEQUENCES]


class Spy(nn.Module):
    """Keeps its training batches."""

    def __init__(self, inputs=1):
        super().__init__()
        self.layer, self.batches = nn.Linear(inputs, 1), []

    def forward(self, x):
        if self.training:
            self.batches.append(x)
        return self.layer(x.reshape(len(x), -1))


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(10, 2, padding_idx=0)

    def forward(self, tokens):
        return self.words(tokens).sum(1)


def weights(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach()


def test_takes_the_steps_of_a_hand_written_loop_on_a_copy():
    module = nn.Linear(3, 1)
    by_hand, before = copy.deepcopy(module), weights(module)
    optimizer, losses = torch.optim.SGD(by_hand.parameters(), lr=0.01, momentum=0.9), []
    for _ in range(3):
        for x, y in zip(torch.tensor(X).split(64), torch.tensor(Y).split(64), strict=True):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(by_hand(x.float())[:, 0], y.float())
            loss.backward()
            optimizer.step()
            losses.append(loss.item() * len(x) / 200)
    momentum = partial(torch.optim.SGD, momentum=0.9)
    for given in (module, lambda: module):
        model = Regressor(given, optimizer=momentum, lr=0.01, max_epochs=3, shuffle=False)(X, Y)
        assert_allclose(weights(model), weights(by_hand), rtol=1e-6)
        assert_allclose(model.history_["loss"], np.reshape(losses, (3, 4)).sum(1), rtol=1e-6)
        assert_array_equal(weights(module), before)
    assert model.predict(X).shape == model(X).shape == (200,)


def test_the_default_module_copes_with_raw_units():
    raw, targets = X * [1e-4, 1, 100] + [0, 0, 1.7e9], np.c_[Y * 1000 + 1e5, -Y]
    model = Regressor(max_epochs=30, random_state=0)(toys.columns(raw, np.ones(200), targets))
    assert model.score(toys.columns(raw, np.ones(200), targets)) > 0.95


@pytest.mark.parametrize("labels", [LABELS, LABELS.tolist(), Y > 1, np.where(Y > 1, 7, -1)])
def test_labels_come_back_as_they_were(labels):
    model = Classifier(max_epochs=10, lr=0.01, random_state=0)(X, labels)
    assert_array_equal(model.classes_, np.unique(labels))
    predictions, probabilities = model.predict(X), model.predict_proba(X)
    assert (predictions == labels).mean() == model.score(X, labels) > 0.9
    assert_array_equal(model.classes_[probabilities.argmax(1)], predictions)
    expected = -log_loss(labels, probabilities)
    assert model.score(X, labels, scoring="neg_log_loss") == pytest.approx(expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), predictions)


def test_outputs_and_classes():
    fit = Classifier(max_epochs=10, lr=0.1, random_state=0)
    one_logit = fit(X, np.where(Y > 1, "yes", "no"), module=lambda: nn.Linear(3, 1))
    assert one_logit.score(X, np.where(Y > 1, "yes", "no")) > 0.9
    assert_allclose(one_logit.predict_proba(X)[:, 1:], one_logit(X).sigmoid().detach(), atol=1e-6)
    some_classes = fit(X, np.where(Y > 1, 4, 2), module=lambda: nn.Linear(3, 5))
    assert some_classes.classes_.tolist() == [0, 1, 2, 3, 4]
    assert some_classes(X).argmax(1).tolist() == some_classes.predict(X).tolist()
    with pytest.raises(ValueError, match=r"gives 2 value.* 3 classes"):
        fit(X, LABELS, module=nn.Linear(3, 2))
    with pytest.raises(ValueError, match="one label a row"):
        fit(toys.columns(X, np.eye(2)[(Y > 1) * 1]))
    with pytest.raises(ValueError, match="row 1, column 1, the target, holds None"):
        fit([1.0, 2.0], ["a", None])


def test_columns_are_the_modules_arguments():
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.kinds, self.layer = nn.Embedding(2, 1).double(), nn.Linear(3, 1).double()

        def forward(self, kind, x):
            return self.kinds(kind) + self.layer(x)

    kinds = np.arange(200) % 2
    data = toys.columns(kind=kinds, x=X.astype(np.float32), y=Y + 5 * kinds)
    assert Regressor(Two, lr=0.2, max_epochs=30, random_state=0)(data).score(data) > 0.99
    with pytest.raises(ValueError, match="takes one argument"):
        Regressor(nn.Linear(4, 1))(data)


def test_matrices_frames_and_rows_are_stacked_alike():
    fit = Regressor(partial(nn.LazyLinear, 1), max_epochs=2, random_state=0)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
    rows = Foreign(frame.to_dict("records"))
    for datasets in [(X, Y), (*X.T, Y), (frame,), (np.c_[X, Y],), (rows,), (X.tolist(), Y)]:
        assert_allclose(weights(fit(*datasets)), weights(fit(toys.columns(X, Y))), rtol=1e-6)


def test_optional_arguments_and_a_loss_class():
    class Masked(nn.Linear):
        def forward(self, x, mask=None):
            return super().forward(x if mask is None else x * mask)

    fit = Regressor(Masked(3, 1), loss=nn.L1Loss, lr=0, max_epochs=1)
    assert fit(toys.columns(X, 0 * X, Y)).predict(toys.columns(X, 0 * X)).std() < 1e-6
    model = fit(X, Y)
    assert model.history_["loss"] == pytest.approx([abs(model.predict(X) - Y).mean()])


def test_an_axis_of_one_is_kept_by_columns():
    images = RNG.normal(size=(200, 1, 4, 4))
    fit = Regressor(nn.Sequential(nn.Conv2d(1, 1, 4), nn.Flatten()), max_epochs=1)
    model = fit(toys.columns(images, Y))
    assert_array_equal(model.predict(images), model.predict(toys.columns(images)))
    with pytest.raises(RuntimeError) as caught:
        fit(images, Y)
    assert "toys.columns(X, y)" in told(caught.value)


def test_outputs_never_broadcast_against_targets():
    shapes = set()

    def loss(outputs, targets):
        shapes.add((outputs.shape, targets.shape))
        return (outputs - targets).square().mean()

    fit = Regressor(nn.Linear(3, 1), loss=loss, batch_size=200, max_epochs=1)
    fit(X, Y)
    fit(toys.columns(X, Y[:, None]), module=nn.Sequential(nn.Linear(3, 1), nn.Flatten(0)))
    assert shapes == {((200,), (200,)), ((200, 1), (200, 1))}
    with pytest.raises(ValueError, match=r"gave shape \(64, 1\) for targets of shape \(64, 3\)"):
        Regressor(nn.Linear(3, 1))(toys.columns(X, X))


def seen(ds, **options):
    model = Regressor(Spy(), max_epochs=1, random_state=0, **options)(ds)
    return [batch[:, 0].int().tolist() for batch in model.module.batches]


def test_obeys_hints_but_not_a_hinted_batch_size():
    ds = toys.columns(np.arange(100.0), np.zeros(100))
    first, last = seen(toys.hint(ds, batch_size=1000))
    assert len(first) == 64 and sorted(first + last) == list(range(100)) != first + last
    assert seen(toys.hint(ds, shuffle=False, drop_last=True)) == [list(range(64))]
    assert seen(toys.hint(ds, sampler=[5, 3, 4]), batch_size=2) == [[5, 3], [4]]
    assert seen(toys.hint(ds, batch_sampler=[[1], [7, 2]])) == [[1], [7, 2]]
    assert seen(toys.hint(ds, shuffle=True), shuffle=False, num_workers=1)[1][-1] == 99


def test_loader_arguments_are_settings():
    estimator = Regressor(num_workers=2)
    twin = clone(estimator).set_params(drop_last=True)
    assert twin.get_params()["num_workers"] == 2 and "drop_last=True" in repr(twin)
    estimator(X, Y, max_epochs=1, num_workers=0)
    assert estimator.get_params() == Regressor(num_workers=2).get_params()
    with pytest.raises(TypeError, match="unknown argument 'epochs'"):
        Regressor(epochs=3)(X, Y)


@pytest.mark.parametrize("hinted", [True, False])
def test_sequences_are_collated_for_prediction_as_for_training(hinted):
    ds = toys.columns(tokens=SEQUENCES, label=HAS_NINE)
    loader = {"collate_fn": {"tokens": toys.collate.Pad()}, "bucket": "tokens"}
    fit = Classifier(Bag, lr=0.2, max_epochs=15, validation=0.1, random_state=0)
    model = fit(toys.hint(ds, **loader)) if hinted else fit(ds, **loader)
    assert model.score(ds) > 0.95
    assert model.predict(toys.columns([[9, 1], [2, 3, 4]])).tolist() == [True, False]


def test_a_collator_of_whole_rows_may_make_any_columns():
    class Scaled(Bag):
        def forward(self, tokens, lengths):
            return super().forward(tokens) / lengths[:, None].sqrt()

    def collate(rows):
        tokens, *labels = zip(*rows, strict=True)
        padded = nn.utils.rnn.pad_sequence([torch.tensor(t) for t in tokens], batch_first=True)
        return padded, torch.tensor([len(t) for t in tokens]), *map(torch.tensor, labels)

    ds = toys.columns(SEQUENCES, HAS_NINE)
    model = Classifier(Scaled, lr=0.2, max_epochs=10, collate_fn=collate, random_state=0)(ds)
    assert model.score(ds) == (model.predict(toys.select(ds, 0)) == HAS_NINE).mean() > 0.9


def test_early_stopping_restores_the_best_weights():
    # Training pulls the weights through the validation rows' optimum, and past it.
    fit = Regressor(partial(nn.Linear, 3, 1), lr=0.05, patience=3, random_state=0)
    model = fit(X, Y, validation=(X[:70], Y[:70] / 2), batch_size=16)
    history = model.history_
    losses = history["validation_loss"]
    assert 1 < history.best_epoch == np.argmin(losses) + 1 == len(losses) - 3
    found = -model.score(X[:70], Y[:70] / 2, scoring="neg_mean_squared_error")
    assert found == pytest.approx(min(losses), rel=1e-5)

    from matplotlib.figure import Figure

    ax = history.plot(Figure().subplots())
    assert [list(line.get_ydata()) for line in ax.lines[:2]] == list(history.values())


def test_windows_are_validated_on_an_ordered_part():
    ds = toys.zip(toys.windows(toys.columns(Y[:-1]), 3), Y[3:])
    with pytest.raises(ValueError, match=r"shuffle=False\).*validation=later") as caught:
        Regressor(max_epochs=1, validation=0.2)(ds)
    assert "groups=" not in told(caught.value)
    train, later = toys.split(ds, 0.8, shuffle=False)
    assert Regressor(max_epochs=1, validation=later)(train).history_["validation_loss"]


@pytest.mark.parametrize(
    "run",
    [
        Regressor(nn.Linear(3, 1), max_epochs=1, validation=0.2),
        partial(cross_validate, Regressor(nn.Linear(3, 1), max_epochs=1), cv=2),
    ],
)
def test_an_augment_that_also_converts_needs_held_out(run):
    pixels = np.abs(50 * X).astype(np.uint8)
    # A model casts integers by itself, so only for validation is another dtype enough.
    ds = toys.columns(pixels if isinstance(run, Regressor) else np.c_[pixels, pixels], Y)

    def convert(x):
        return x[:3] / 255

    def noisy(x, rng):
        return convert(x) + rng.normal(size=3)

    with pytest.raises(RuntimeError) as caught:
        run(toys.augment(ds, noisy, column=0))
    assert "held_out=convert" in told(caught.value)
    run(toys.augment(ds, noisy, column=0, held_out=convert))


def test_held_out_is_not_advised_for_rows_that_were_augmented():
    model = Regressor(nn.Linear(3, 1), max_epochs=1)(toys.columns(X, Y))
    with pytest.raises(RuntimeError) as caught:
        model.predict(toys.augment(toys.columns(X), lambda x, rng: x[:2], column=0))
    assert "held_out" not in told(caught.value)


def test_validation_rows_are_not_trained_on():
    ds = toys.columns(np.arange(100.0), np.zeros(100))
    assert len({row for batch in seen(ds, validation=0.25) for row in batch}) == 75
    assert len({row for batch in seen(toys.repeat(ds, 2), validation=0.25) for row in batch}) == 75
    with pytest.raises(ValueError, match="both sides"):
        seen(toys.windows(ds, 2), validation=0.25)
    with pytest.raises(ValueError, match="no rows to validate on"):
        seen(ds, validation=0.001)


def test_random_state_decides_everything_and_touches_no_generator():
    def build():
        return nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 1))

    noisy = toys.augment(toys.columns(X, Y), lambda x, rng: x + rng.normal(), column=0)
    fit, before = Regressor(build, max_epochs=2, validation=0.2), generator_states()
    with torch.no_grad():
        first = weights(fit(noisy, random_state=1))
    assert generator_states() == before
    assert not torch.equal(weights(fit(noisy)), weights(fit(noisy)))
    assert torch.equal(weights(fit(noisy, random_state=1)), first)
    assert not torch.equal(weights(fit(noisy, random_state=2)), first)


def test_a_loss_that_turns_nan_is_an_error():
    fit = Regressor(nn.Linear(3, 1), optimizer=torch.optim.SGD)
    with pytest.raises(FloatingPointError, match=r"in epoch \d+ is (NaN|infinite). Lower lr"):
        fit(X, Y, lr=1e4)
    with pytest.raises(FloatingPointError, match="a weight is NaN"):
        fit(X, Y, max_epochs=1, batch_size=200, loss=lambda out, y: (out - out).abs().sqrt().mean())
    bad = X.copy()
    bad[123, 1] = np.nan
    for module in (nn.Linear(3, 1), None):
        with pytest.raises(ValueError, match="row 123, column 1, holds NaN"):
            fit(bad, Y, module=module)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"max_epochs": 0}, "max_epochs must be at least 1"),
        ({"batch_size": 0}, "batch_size"),
        ({"optimizer": "adam"}, "optimizer must be a class"),
        ({"loss": "mse"}, "loss must be a function"),
        ({"validation": True}, "validation must be a fraction"),
        ({"module": "mlp"}, "module must be"),
        ({"optimizer": torch.optim.SGD([torch.zeros(1)])}, "optimizer must be a class"),
        ({"batch_size": 300, "drop_last": True}, "no batches"),
    ],
)
def test_bad_settings(setting, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Regressor(**setting)(X, Y)


def test_shows_progress_when_slow_and_watched(monkeypatch, capsys):
    monkeypatch.setattr("toys.core.progress.PATIENCE", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    Regressor(nn.Linear(3, 1), max_epochs=2)(X, Y)
    assert "training" in capsys.readouterr().err


@needs_cuda
def test_trains_on_a_gpu():
    model = Classifier(device="cuda", max_epochs=10, lr=0.01, validation=0.1)(X, LABELS)
    assert model(X).is_cuda and model.score(X, LABELS) > 0.85


def test_the_default_module_learns_targets_of_any_scale():
    data = toys.columns(X, np.c_[Y * 1e-6, X[:, 0] * 1e6])
    for optimizer, lr in (torch.optim.Adam, 1e-3), (torch.optim.SGD, 0.05):
        assert Regressor(optimizer=optimizer, lr=lr, random_state=0)(data).score(data) > 0.95


def test_a_table_is_not_dealt_into_optional_arguments():
    class Optional(nn.Linear):
        def forward(self, x, mask=None, extra=None):
            assert mask is extra is None
            return super().forward(x)

    for features in (X, pd.DataFrame(X)):
        assert Regressor(Optional(3, 1), lr=0.1)(features, Y).score(features, Y) > 0.99


def test_probabilities_are_not_taken_for_logits():
    with_sigmoid = nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())
    for module, loss in (with_sigmoid, None), (nn.Linear(3, 1), nn.BCELoss()):
        with pytest.raises(ValueError, match="must give logits"):
            Classifier(module, loss=loss)(X, Y > 1)


def test_integers_stand_in_for_floats_and_a_module_may_squeeze():
    class Squeezing(nn.Linear):
        def forward(self, x):
            return super().forward(x).squeeze()

    model = Regressor(Squeezing(3, 1), max_epochs=1)(X[:65], Y[:65])
    assert_allclose(
        model.predict([[1, 2, 3]]), model.predict(np.array([[1.0, 2, 3]] * 2))[:1], 1e-6
    )
    model = Classifier(Squeezing(3, 3), max_epochs=1)(X[:65], LABELS[:65])
    assert model.predict(X[:1]) == model.predict(X[:2])[0]


def test_a_missing_label_in_a_series_is_named():
    with pytest.raises(ValueError, match=r"row 1, .*holds None"):
        Classifier().fit(X[:2], pd.Series(["a", None], dtype="string"))


@pytest.mark.parametrize("module", [None, partial(nn.Linear, 3, 1)])
def test_lists_of_numbers_in_rows_are_vectors(module):
    rows = list(zip(X.tolist(), Y, strict=True))
    fit = Regressor(module, max_epochs=1, batch_size=3, shuffle=False, random_state=0)
    expected = fit(X, Y).predict(X)
    for ds in (Foreign(rows), toys.stream([rows], iter)):
        assert_allclose(fit(ds).predict(toys.select(ds, 0)), expected, atol=1e-5)


CODES, CLASS_WEIGHTS = np.digitize(Y, [0, 5]), torch.tensor([1.0, 0.1, 9])


@pytest.mark.parametrize("batch_size", [1, 2, 32])
@pytest.mark.parametrize(
    "loss",
    [
        nn.CrossEntropyLoss(CLASS_WEIGHTS),
        lambda out, y: nn.functional.cross_entropy(out, y, CLASS_WEIGHTS).sqrt(),
    ],
)
def test_the_validation_loss_is_of_the_rows_not_the_batches(loss, batch_size):
    fit = Classifier(nn.Linear(3, 3), loss=loss, max_epochs=1, batch_size=batch_size)
    model = fit(X[:20], CODES[:20], validation=(X, CODES))
    expected = loss(model(X), torch.tensor(CODES)).item()
    assert model.history_["validation_loss"] == pytest.approx([expected], rel=1e-5)


def test_many_validation_outputs_are_not_held_at_once(monkeypatch):
    sizes = []

    def loss(outputs, targets):
        sizes.append(len(outputs))
        return nn.functional.mse_loss(outputs, targets)

    monkeypatch.setattr("toys.supervised.validating.LOT_SIZE", 64)
    model = Regressor(nn.Linear(3, 1), loss=loss, max_epochs=1, batch_size=4)(
        X, Y, validation=(X, Y)
    )
    expected = -model.score(X, Y, scoring="neg_mean_squared_error")
    assert max(sizes) == 64 and model.history_["validation_loss"] == pytest.approx([expected])


def with_batch_norm(lazy=False):
    norm = nn.LazyBatchNorm1d() if lazy else nn.BatchNorm1d(4)
    return nn.Sequential(nn.Linear(3, 4), norm, nn.Linear(4, 1))


@pytest.mark.parametrize("build", [with_batch_norm, partial(with_batch_norm, True)])
def test_batch_norm_survives_a_batch_of_one_row(build):
    ds = toys.columns(X[:65], Y[:65])
    for rows, options in [
        (ds, {}),
        (toys.stream([ds], lambda table: table), {}),
        (ds, {"batch_sampler": [[0], [1, 2, 3]]}),
    ]:
        model = Regressor(build, max_epochs=3, **options)(rows)
        assert model.module.state_dict()["1.num_batches_tracked"] == 3


WRAPPERS = {
    "compile": partial(torch.compile, backend="eager"),
    "DataParallel": nn.DataParallel,
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapped_module_trains_as_the_plain_one(wrap):
    module = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    before, fit = weights(module), Regressor(max_epochs=2, lr=0.1, random_state=0)
    model = fit(X, Y, module=wrap(module))
    assert_allclose(model.predict(X), fit(X, Y, module=module).predict(X), atol=1e-5)
    assert_array_equal(weights(module), before)
    with pytest.raises(ValueError, match="must give logits"):
        Classifier(wrap(nn.Sequential(module, nn.Sigmoid())))(X, Y > 1)


def rates(scheduler, *datasets, **options):
    fit = Regressor(nn.Linear(3, 1), lr=1e-3, scheduler=scheduler, max_epochs=4, **options)
    return clone(fit)(*datasets or (X, Y)).history_.lr


def test_a_scheduler_steps_once_an_epoch():
    halving = partial(lr_scheduler.StepLR, step_size=2, gamma=0.5)
    assert rates(halving) == rates(halving, validation=0.2) == [1e-3, 1e-3, 5e-4, 5e-4]
    assert rates(None) == [1e-3] * 4


def test_a_plateau_is_that_of_the_validation_loss():
    plateau = partial(lr_scheduler.ReduceLROnPlateau, patience=0, factor=0.5, threshold=0)
    assert rates(plateau) == [1e-3] * 4
    assert rates(plateau, validation=(X, -Y)) == [1e-3, 1e-3, 5e-4, 2.5e-4]


def test_a_scheduler_with_total_steps_steps_once_a_batch():
    def linear(optimizer, total_steps):
        return lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / total_steps)

    assert rates(linear) == pytest.approx([1e-3, 7.5e-4, 5e-4, 2.5e-4])
    cycle = partial(lr_scheduler.OneCycleLR, max_lr=0.1)
    stream = toys.stream([toys.columns(X, Y)], lambda table: table)
    with pytest.raises(ValueError) as caught:
        rates(cycle, stream)
    assert "give total_steps" in told(caught.value)
    expected = rates(lambda optimizer: cycle(optimizer, total_steps=16))
    assert rates(cycle) == rates(partial(cycle, total_steps=16), stream) == expected
    assert expected[1] > 0.09
