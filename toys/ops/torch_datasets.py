"""Seeing through torch's own combinators."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Dataset, StackDataset, Subset, TensorDataset

from toys.core.hints import hints_of
from toys.core.schema import Schema
from toys.core.selections import as_selection
from toys.node import Columns, Node
from toys.ops.align import lined_up
from toys.ops.concat import concatenate
from toys.ops.conflicts import ClassConflict
from toys.ops.subset import taken
from toys.sources.adapt import COMBINATORS, adapt, as_columns, needs_view
from toys.sources.huggingface import ArrowColumn
from toys.sources.libraries import keeps_reads


def see_through(dataset: Any) -> Node | None:
    """The node that equals a combinator, or None if it is none or is used in an unusual way."""
    kind = type(dataset)
    try:
        if _is_as_torch_wrote_it(kind, TensorDataset):
            return _stack("TensorDataset", dataset.tensors)
        if _is_as_torch_wrote_it(kind, Subset):
            return _subset(adapt(dataset.dataset), dataset.indices)
        if _is_as_torch_wrote_it(kind, StackDataset):
            return _stack("StackDataset", dataset.datasets)
        if _is_as_torch_wrote_it(kind, ConcatDataset):
            parts = list(map(_part, _concatenated(dataset)))
            if sum(part.length for part in parts) == len(dataset):
                return concatenate(lined_up(parts, as_torch=True), "ConcatDataset")
    except ClassConflict:
        raise
    except TypeError, ValueError, IndexError, NotImplementedError:  # Keys that are no positions.
        pass
    return None


def _is_as_torch_wrote_it(kind: type, base: type) -> bool:
    """Whether the way of reading has been neither overridden nor patched."""
    if not keeps_reads(kind, base):
        return False
    methods = [vars(base)[name] for name in ("__getitem__", "__getitems__") if name in vars(base)]
    files = {getattr(getattr(method, "__code__", None), "co_filename", None) for method in methods}
    return files == {Dataset.__getitem__.__code__.co_filename}


def _concatenated(dataset: Any) -> Iterator[Any]:
    """The parts of a ``ConcatDataset``. Each ``+`` nests one deeper, so this must not recurse."""
    stack = list(dataset.datasets)[::-1]
    while stack:
        part = stack.pop()
        is_plain = _is_as_torch_wrote_it(type(part), ConcatDataset) and not hints_of(part)
        if is_plain and sum(map(len, part.datasets)) == len(part):
            stack += reversed(part.datasets)
        else:
            yield part


def _part(dataset: Any) -> Node:
    """A ``ConcatDataset`` asks for one row at a time, to which Hugging Face gives other dtypes."""
    node = adapt(dataset)
    if hasattr(dataset, "__toys_node__") or ArrowColumn not in map(type, node.walk()):
        return node
    return _read_singly(node).replace(hints=node.hints, lineage=node.lineage)


def _read_singly(node: Node) -> Node:
    def changed(leaf: Node) -> Node:
        if type(leaf) is Columns:
            return Columns(leaf.schema, list(map(_read_singly, leaf.children)), leaf.length)
        return leaf.read_singly() if type(leaf) is ArrowColumn else leaf

    return node.beneath(changed)


def _subset(source: Node, indices: Any) -> Node | None:
    if len(indices) and "bool" in str(getattr(indices, "dtype", type(indices[0]))):
        return None  # Subset does not take booleans for a mask.
    rows = as_selection(indices, source.length)
    # This is what random_split makes: some of the rows, in no order.
    is_unordered = isinstance(rows, np.ndarray) and bool((rows[1:] < rows[:-1]).any())
    return taken(source, rows, "Subset", sample=is_unordered and len(rows) < source.length)


def _stack(label: str, datasets: Any) -> Node | None:
    named = isinstance(datasets, Mapping)
    sources = list(datasets.values() if named else datasets)
    parts = [adapt(source).drawn_again(object()) for source in sources]  # As under torch.
    schema = Schema(dict, tuple(datasets)) if named else Schema(tuple, (None,) * len(parts))
    node = as_columns(label, schema, parts)
    # StackDataset reads one dataset after another, and random ones must draw in that order.
    several_draw = sum(part.runs_code for part in parts) > 1
    node.foreign = several_draw and not any(map(needs_view, sources))
    return node


COMBINATORS.append(see_through)
