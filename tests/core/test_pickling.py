import io
import pickle

import numpy as np
import pytest
import torch

import toys
from tests import release
from toys.core import pickling

PUBLIC = {"toys", "toys.collate", "toys.model_selection", "toys.supervised", "toys.transforms"}


def names_in(pickled):
    """What a pickle names in toys, and the object that it holds."""
    found = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            if module.partition(".")[0] == "toys":
                found.add((module, name))
            return super().find_class(module, name)

    return found, Recording(io.BytesIO(pickled)).load()


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("name", [name for name in release.MODELS if "validated" not in name])
def test_a_model_names_nothing_private(name, protocol):
    fit, features = release.MODELS[name]
    model = fit()
    found, clone = names_in(pickle.dumps(model, protocol))
    assert found and {module for module, _ in found} <= PUBLIC
    assert not any(name.startswith("_") for _, name in found)
    np.testing.assert_array_equal(clone.predict(features), model.predict(features))


def test_transforms_and_collators_name_nothing_private():
    found, clones = names_in(pickle.dumps(release.helpers()))
    assert {module for module, _ in found} <= PUBLIC and clones == release.helpers()


def test_torch_save_keeps_the_history():
    model, file = release.MODELS["regressor"][0](), io.BytesIO()
    torch.save(model, file)
    history = torch.load(io.BytesIO(file.getvalue()), weights_only=False).history_
    assert history == model.history_ and history.best_epoch == model.history_.best_epoch == 2


def test_a_later_releases_model_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(pickling, "VERSION", pickling.VERSION + 1)
        pickled = pickle.dumps(toys.supervised.LeastSquares()([1, 2], [3, 4]))
    with pytest.raises(ValueError, match="Upgrade toys"):
        pickle.loads(pickled)
