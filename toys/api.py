"""The public functions: each operation, with a view or a stream in front of what it gives."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, ParamSpec, overload

import toys.ops.columns
import toys.ops.concat
import toys.ops.filter
import toys.ops.flatten
import toys.ops.hint
import toys.ops.lines
import toys.ops.map
import toys.ops.mix
import toys.ops.pack
import toys.ops.repeat
import toys.ops.select
import toys.ops.shuffle
import toys.ops.slicing
import toys.ops.split
import toys.ops.stream
import toys.ops.torch_datasets  # It teaches the sources to see through torch's combinators.
import toys.ops.windows
import toys.ops.zip
from toys.loader.batches import make_loader
from toys.loader.loader import Loader, SeededLoader
from toys.node import Node
from toys.ops.flow import Flow
from toys.sources import needs_view, recognise
from toys.sources.files import files as files_under
from toys.sources.images import images as images_under
from toys.sources.parquet import parquet as parquet_at
from toys.sources.tar import tar as tar_at
from toys.store.cache import cache as cached
from toys.store.flat_map import flat_map as flat_mapped
from toys.store.load import load as loaded
from toys.streams import Stream
from toys.view import View

P = ParamSpec("P")


@overload
def public(operation: Callable[P, Node]) -> Callable[P, View]: ...
@overload
def public(operation: Callable[P, Flow]) -> Callable[P, Stream]: ...
@overload
def public(operation: Callable[P, tuple[Node, ...]]) -> Callable[P, tuple[View, ...]]: ...
def public(operation: Callable[P, Any]) -> Callable[P, Any]:
    """An operation as users call it. Its signature and its docstring are the operation's."""

    @functools.wraps(operation)
    def function(*arguments: P.args, **options: P.kwargs) -> Any:
        return _front(operation(*arguments, **options))

    signature = inspect.signature(operation)
    gives = _FRONTS[signature.return_annotation]
    vars(function)["__signature__"] = signature.replace(return_annotation=gives)
    function.__annotations__ = {**operation.__annotations__, "return": gives}
    function.__module__ = "toys"
    return function


_FRONTS = {Node: View, Flow: Stream, tuple[Node, ...]: tuple[View, ...]}


def _front(plan: Any) -> Any:
    if isinstance(plan, tuple):
        return tuple([_front(each) for each in plan])
    return Stream(plan) if isinstance(plan, Flow) else View(plan)


augment = public(toys.ops.map.augment)
columns = public(toys.ops.columns.columns)
concat = public(toys.ops.concat.concat)
filter = public(toys.ops.filter.filter)
flatten = public(toys.ops.flatten.flatten)
hint = public(toys.ops.hint.hint)
lines = public(toys.ops.lines.lines)
map = public(toys.ops.map.map)
mix = public(toys.ops.mix.mix)
pack = public(toys.ops.pack.pack)
repeat = public(toys.ops.repeat.repeat)
select = public(toys.ops.select.select)
shuffle = public(toys.ops.shuffle.shuffle)
split = public(toys.ops.split.split)
stream = public(toys.ops.stream.stream)
subset = public(toys.ops.slicing.subset)
windows = public(toys.ops.windows.windows)
zip = public(toys.ops.zip.zip)
parquet, tar = public(parquet_at), public(tar_at)
images, flat_map = public(images_under), public(flat_mapped)
cache, files, load = public(cached), public(files_under), public(loaded)


@overload
def batches(ds: Any = None, *positional: Any, seed: int, **arguments: Any) -> SeededLoader: ...
@overload
def batches(
    ds: Any = None, *positional: Any, shard: Literal[True] | tuple[int, int], **arguments: Any
) -> SeededLoader: ...
@overload
def batches(ds: Any = None, *positional: Any, **arguments: Any) -> Loader: ...
def batches(ds: Any = None, *positional: Any, **arguments: Any) -> Loader:
    """batches(ds, batch_size=1, *, seed=None, shard=False, bucket=None, max_tokens=None, \
weights=None, balance=None, transform=None, skip_errors=0, threads=0, device=None, \
**dataloader_arguments)

    Load a dataset in batches: the same as ``DataLoader``'s, but gathered a column at a time.

    Every ``DataLoader`` argument is accepted, in the same order. Those that are not given come
    from the dataset's :func:`hints <hint>`, then from torch's defaults, except that ``pin_memory``
    is true once the process has used CUDA. ``collate_fn`` may also be a mapping ``{column:
    collator}``.

    :param seed: makes the order and all random code functions of the seed and the epoch, and gives
        the loader ``state_dict`` and ``load_state_dict``.
    :param shard: ``True`` or ``(rank, world_size)``, to take only this rank's batches.
    :param bucket: a column, or a tuple of them, by whose lengths like rows are batched together.
        Lengths that are known may be given as a column of integers, or as an array.
    :param max_tokens: with ``bucket``, the most that a batch's rows times its longest may be.
    :param weights: a column, or one number for each row. Each epoch draws as many rows as there
        are, in those proportions.
    :param balance: a column, or one label for each row, whose classes are drawn equally often.
    :param transform: a function of each collated batch, such as MixUp.
    :param skip_errors: how many rows that cannot be read are left out, each with a warning.
    :param threads: how many threads read batches ahead.
    :param device: where batches are delivered.

    >>> ds = toys.columns([0.5, 1.5, 2.5], ["a", "b", "c"])
    >>> next(iter(toys.batches(ds, 2)))
    [tensor([0.5000, 1.5000], dtype=torch.float64), ('a', 'b')]
    """
    if ds is None:
        ds = arguments.pop("dataset", None)
    if needs_view(ds) and (node := recognise(ds)):
        ds = View(node)
    return make_loader(ds, positional, arguments)
