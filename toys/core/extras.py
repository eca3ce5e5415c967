"""Libraries that are only installed with an extra."""

from importlib import import_module
from typing import Any


def library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        error.add_note(f'Install the extra {extra}, as with: pip install ".[{extra}]"')
        raise
