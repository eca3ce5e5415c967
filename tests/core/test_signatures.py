from typing import TYPE_CHECKING

import torch

import toys
from toys.supervised import GradientDescentRegressor

if TYPE_CHECKING:
    from elsewhere import Unknown


class Line(torch.nn.Linear):
    def forward(self, x: Unknown):
        return super().forward(x)


def test_annotations_may_name_what_only_a_type_checker_imports(tmp_path):
    def noisy(x: Unknown, rng: Unknown):
        return x + rng.random()

    def loss(outputs: Unknown, targets: Unknown):
        return (outputs - targets).square().mean()

    def zero(targets: Unknown, predictions: Unknown):
        return 0

    ds = toys.columns([1.0, 2.0], [2.0, 4.0]).augment(noisy, column=0)
    assert 1 < ds.cache(tmp_path / "cache", seed=0)[0][0] < 2
    model = GradientDescentRegressor(Line(1, 1), loss=loss, max_epochs=1)(ds)
    assert model.score(ds, scoring=zero) == 0
