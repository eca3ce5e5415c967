"""Opening what 0.1.0 pickled, which names the private modules and classes of that release."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from toys.collate.by_column import ByPart
from toys.core.lineage import Lineage
from toys.core.schema import Row, Schema
from toys.node import Node

_REMOVED_MODULES = "core.rows nodes algebra lining storage sources.cells sources.records".split()
_REMOVED_NAMES = {
    "view": "Sketch",
    "streams": "_Source _Stored _Then Chained Shuffled",
    "collate.by_column": "SideBySide",
    "sources.fetched": "Part",
    "sources.arrow": "Strings",
    "sources.hdf5": "Chunks Decoded",
    "sources.huggingface": "Numbers Sequences Strings",
    "sources.memmap": "array_node",
    "sources.sparse": "Sparse",
}
_RENAMED = {"Form": Schema, "Row": Row, "SideBySide": lambda collators, _: ByPart(collators)}


class LostRows(Node):
    """Stands in for every part of a view, so that a model or an estimator that held one loads."""

    lineage = Lineage("a view pickled by toys 0.1.0", 0)

    def __init__(self, *arguments: Any) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def __setstate__(self, state: Any) -> None:
        pass

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ValueError(
            "this view was pickled by toys 0.1.0, but a pickled view only lasts for one release. "
            "Compose it again, and keep its rows with toys.save."
        )


def _forward(module: ModuleType, names: list[str] | None) -> None:
    """Give a module these names of 0.1.0, or with None any that is asked for."""

    def look_up(name: str) -> Any:
        if name.startswith("__") or (names is not None and name not in names):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return _RENAMED.get(name, LostRows)

    vars(module)["__getattr__"] = look_up


class _Importer:
    """Makes up each removed module when a pickle asks for it."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_removed = any(f"{name}.".startswith(f"toys.{old}.") for old in _REMOVED_MODULES)
        return ModuleSpec(name, self, is_package=True) if is_removed else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _forward(module, None)


def install() -> None:
    sys.meta_path.append(_Importer())
    for module, names in _REMOVED_NAMES.items():
        _forward(sys.modules[f"toys.{module}"], names.split())
