"""The operations as users call them: as methods, and through ``api`` as functions."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, overload

import toys.ops.torch_datasets  # noqa: F401  It teaches the sources to see through torch's classes.
from toys.loader.batches import batches
from toys.node import Node
from toys.ops import inspect as looks
from toys.ops import rearrange
from toys.ops.filter import filter
from toys.ops.flatten import flatten
from toys.ops.hint import hint
from toys.ops.map import augment, map
from toys.ops.pack import pack
from toys.ops.repeat import repeat
from toys.ops.select import select
from toys.ops.shuffle import shuffle
from toys.ops.slicing import subset
from toys.ops.sort import sort
from toys.ops.split import split
from toys.ops.to_frame import to_frame
from toys.ops.windows import windows
from toys.sources.fronts import FRONTS, in_front
from toys.store.cache import cache
from toys.store.flat_map import flat_map
from toys.store.save import save
from toys.summary import describe


def fronted(operation: Callable[..., Any]) -> Callable[..., Any]:
    """An operation that gives a view or a stream. Its signature and its docstring stay."""

    @functools.wraps(operation)
    def function(*arguments: Any, **options: Any) -> Any:
        return in_front(operation(*arguments, **options))

    signature = inspect.signature(operation)
    gives = {Node: "View", tuple[Node, ...]: "tuple[View, ...]"}.get(signature.return_annotation)
    vars(function)["__signature__"] = signature.replace(return_annotation=gives or "Stream")
    function.__annotations__ = {**operation.__annotations__, "return": gives or "Stream"}
    function.__module__ = "toys"
    return function


@overload
def method[**P, T](
    operation: Callable[Concatenate[Any, P], Node],
) -> Callable[Concatenate[T, P], T]: ...
@overload
def method[**P, T](
    operation: Callable[Concatenate[Any, P], tuple[Node, ...]],
) -> Callable[Concatenate[T, P], tuple[T, ...]]: ...
def method(operation: Callable[..., Any]) -> Callable[..., Any]:
    return fronted(operation)


class Verbs:
    """Each function that takes one dataset first.

    ``shape`` is left out, since scikit-learn takes whatever has one for an array.
    """

    def __init_subclass__(cls, plan: type | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if plan:
            FRONTS[plan] = cls

    assign = method(rearrange.assign)
    drop = method(rearrange.drop)
    rename = method(rearrange.rename)
    select = method(select)
    flatten = method(flatten)
    map = method(map)
    augment = method(augment)
    filter = method(filter)
    flat_map = method(flat_map)
    pack = method(pack)
    windows = method(windows)
    subset = method(subset)
    shuffle = method(shuffle)
    sort = method(sort)
    repeat = method(repeat)
    split = method(split)
    hint = method(hint)
    cache = method(cache)
    save = save
    batches = batches
    describe = describe
    names = looks.names
    lengths = looks.lengths
    arrays = looks.arrays
    to_frame = to_frame
