"""Every public parameter is documented."""

import inspect
import re

import pytest

import toys
from toys.streams import Stream
from toys.view import View

MODULES = "collate model_selection samplers strategies supervised testing transforms".split()
# What estimators and operations call on one another.
HOOKS = "arrange chunks collate inputs is_row on_block on_cell outputs respond".split()


def public_names():
    yield from ((name, getattr(toys, name)) for name in dir(toys) if name not in MODULES)
    for module in MODULES:
        for name in getattr(toys, module).__all__:
            yield f"{module}.{name}", getattr(getattr(toys, module), name)


def methods(kind):
    for name, method in inspect.getmembers(kind, callable):
        ours = (getattr(method, "__module__", None) or "").startswith("toys")
        if ours and name not in HOOKS and (name == "__call__" or not name.startswith("_")):
            yield name, method


def callables():
    """Those that users call. Views, streams and loaders are made for them."""
    named = {name: each for name, each in public_names() if callable(each)}
    made = {"View": View, "Stream": Stream, "loader": type(toys.batches([0]))}
    del named["Dataset"]  # A protocol, which is never called.
    found = {each: name for name, each in named.items()}
    for owner, kind in (named | made).items():
        for name, method in methods(kind) if inspect.isclass(kind) else ():
            found.setdefault(method, f"{owner}.{name}")
    return {name: each for each, name in found.items()}


CALLABLES = callables()


@pytest.mark.parametrize("name", CALLABLES)
def test_every_parameter_is_documented(name):
    public = CALLABLES[name]
    documented = re.findall(r"^:param (\w+): +\S", inspect.getdoc(public) or "", re.MULTILINE)
    assert not inspect.signature(public).parameters.keys() - {"self", *documented}
