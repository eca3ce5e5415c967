"""Looking at the parameters of the user's functions."""

from annotationlib import Format
from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from typing import Any


def parameters_of(function: Callable[..., Any]) -> Mapping[str, Parameter]:
    """An annotation may name what is only imported for a type checker."""
    return signature(function, annotation_format=Format.FORWARDREF).parameters
