"""Whatever 0.1.0 drew from a seed or stored, this release draws and opens alike."""

import json
import pickle

import numpy as np
import pytest
import torch

from tests import release
from tests.release import FOLDER
from tests.support import plain
from toys.transforms import Vocab

PINNED = json.loads((FOLDER / "pinned.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def stored(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_predicts_as_pinned(model, name):
    found, expected = model.predict(release.MODELS[name][1]), PINNED["predictions"][name]
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    else:
        assert found.tolist() == expected


@pytest.mark.parametrize("name", PINNED["draws"])
def test_seeded_draws(name):
    assert plain(release.DRAWS[name]()) == PINNED["draws"][name]


@pytest.mark.parametrize("name", PINNED["states"])
def test_a_loaders_state_resumes(name):
    loader = release.loader_for(name)
    loader.load_state_dict(PINNED["states"][name])
    assert plain(list(loader)) == PINNED["draws"][f"loader, {name}"][1][2:]


@pytest.mark.parametrize("name", PINNED["predictions"])
def test_a_model_predicts_the_same(name):
    model = stored(name)
    assert_predicts_as_pinned(model, name)
    assert_predicts_as_pinned(pickle.loads(pickle.dumps(model)), name)


def test_a_model_from_torch_save_keeps_its_history():
    model = torch.load(FOLDER / "regressor.pt", weights_only=False)
    assert_predicts_as_pinned(model, "regressor")
    assert list(model.history_) == ["loss", "validation_loss"] and model.history_.best_epoch == 2


def test_vocabularies_transforms_and_collators():
    vocab, labels, *_ = expected = release.helpers()
    assert stored("helpers") == expected
    assert (Vocab.load(FOLDER / "vocab.json"), Vocab.load(FOLDER / "labels.json")) == (
        vocab,
        labels,
    )


def test_a_view_inside_an_old_estimator_says_what_to_do():
    estimator = stored("regressor-validated")
    with pytest.raises(ValueError, match="Compose it again"):
        estimator.fit(release.FRAME, release.Y)
    assert estimator.set_params(validation=0.25).fit(release.FRAME, release.Y).history_
