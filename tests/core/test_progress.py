import sys
import time

import pytest

import toys
from toys.core import progress


@pytest.mark.parametrize(("terminal", "delay", "shown"), [(1, 0.01, 1), (0, 0.01, 0), (1, 0, 0)])
def test_a_bar_shows_for_slow_scans_on_a_terminal(terminal, delay, shown, capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0.1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    toys.shape(toys.map(range(20), lambda x: time.sleep(delay) if delay else x))
    assert ("shape" in capsys.readouterr().err) == shown
