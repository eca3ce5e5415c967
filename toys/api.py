"""The public functions: each operation, with a view or a stream in front of what it gives."""

from collections.abc import Callable
from typing import Any, overload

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
import toys.ops.sort
import toys.ops.split
import toys.ops.stream
import toys.ops.windows
import toys.ops.zip
from toys.node import Node
from toys.ops import rearrange
from toys.ops.flow import Flow
from toys.sources.files import files as files_under
from toys.sources.images import images as images_under
from toys.sources.parquet import parquet as parquet_at
from toys.sources.tar import tar as tar_at
from toys.store.cache import cache as cached
from toys.store.flat_map import flat_map as flat_mapped
from toys.store.load import load as loaded
from toys.streams import Stream
from toys.verbs import fronted
from toys.view import View


@overload
def public[**P](operation: Callable[P, Node]) -> Callable[P, View]: ...
@overload
def public[**P](operation: Callable[P, Flow]) -> Callable[P, Stream]: ...
@overload
def public[**P](operation: Callable[P, tuple[Node, ...]]) -> Callable[P, tuple[View, ...]]: ...
def public(operation: Callable[..., Any]) -> Callable[..., Any]:
    return fronted(operation)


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

assign, drop, rename = public(rearrange.assign), public(rearrange.drop), public(rearrange.rename)
sort = public(toys.ops.sort.sort)
