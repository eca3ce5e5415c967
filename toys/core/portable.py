"""Letting lambdas, notebook functions and errors reach other processes."""

import pickle
import traceback
from contextlib import suppress
from functools import cached_property
from types import FunctionType
from typing import Any

from toys.core.trees import map_leaves


class ByValue:
    """Pickles through cloudpickle, and unpickles as the function itself."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __reduce__(self) -> Any:
        import cloudpickle

        return pickle.loads, (cloudpickle.dumps(self.function),)


def portable(value: Any) -> Any:
    """A value for pickling, with every plain function in it sent by value."""
    return map_leaves(lambda leaf: ByValue(leaf) if type(leaf) is FunctionType else leaf, value)


def uncached(value: Any) -> dict[str, Any]:
    """An object's attributes, less its cached properties, which another process works out anew."""
    return {
        name: each
        for name, each in vars(value).items()
        if not isinstance(getattr(type(value), name, None), cached_property)
    }


def portable_error(error: Exception) -> Any:
    """Something that unpickles as a worker's error with its notes, whatever its constructor."""
    error.add_note("in a worker process:\n" + "".join(traceback.format_exception(error)))
    kind = type(error)
    for form in (error, _Rebuilt(kind, error.args, vars(error))):
        with suppress(Exception):
            twin = pickle.loads(pickle.dumps(form))
            if (str(twin), twin.__notes__) == (str(error), error.__notes__):
                return form
    return _Rebuilt(kind, (str(error),), {"__notes__": error.__notes__})


class _Rebuilt:
    def __init__(self, kind: type, arguments: tuple[Any, ...], state: dict[str, Any]) -> None:
        self.reduced = _rebuild, (ByValue(kind), arguments), state

    def __reduce__(self) -> Any:
        return self.reduced


def _rebuild(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    return kind.__new__(kind, *arguments)
