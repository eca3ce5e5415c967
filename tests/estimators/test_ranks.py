from itertools import chain

import pytest
from numpy.testing import assert_allclose

from tests.loader.test_ranks import torchrun


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_share_the_rows_and_agree_with_one_process(ranks, tmp_path):
    seen = torchrun("estimators.py", ranks, tmp_path)
    for name in ("sharded", "classifier", "accuracy"):
        assert seen[name] == seen[name][:1] * ranks
    for name, expected in seen["alone"][0].items():
        assert_allclose(seen["sharded"][0][name], expected, rtol=1e-10, atol=1e-13, err_msg=name)
    assert seen["accuracy"][0] > 0.85
    assert sorted(chain(*seen["rows"])) == sorted([*range(11)] * 2)
    assert all("row 4000, column 1, holds NaN" in message for message in seen["bad row"])
    assert all("Lower lr" in message for message in seen["bad loss"])
