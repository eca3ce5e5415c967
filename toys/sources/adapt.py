"""The one place that decides how an object is read."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
)

from toys.blocks import Dense, Objects, Ragged
from toys.blocks.export import of_class
from toys.blocks.infer import column_of, list_as_array
from toys.collate.by_column import as_collator
from toys.core.errors import abridged
from toys.core.hints import Lost, hints_of, leftmost, naming_columns, overlay, without_row_collator
from toys.core.lineage import Lineage
from toys.core.origins import source_of
from toys.core.schema import Meaning, Schema
from toys.node import Columns, Convert, InMemory, Node, derived, node_of
from toys.sources.arrays import Range, as_one_column, numpy_node
from toys.sources.foreign import Foreign
from toys.sources.libraries import adapter_for, loaded
from toys.sources.mappings import columns_in, holds_columns
from toys.sources.memmap import whole_map
from toys.sources.sliced import is_sliced, sliced_node

COMBINATORS: list[Callable[[Any], Node | None]] = []
"""Adapters for other libraries' operations, such as torch's ``Subset``. toys.ops adds them."""

_NUMPY = (np.ndarray, np.memmap, np.recarray, np.ma.MaskedArray)


def adapt(dataset: Any) -> Node:
    """Any dataset as a node, with its hints. No row is read."""
    if node := recognise(dataset):
        return node
    check_dataset_type(dataset)
    node = Foreign(dataset)
    if isinstance(dataset, torch.Tensor):
        node = Convert(node, partial(of_class, like=dataset))
    return _source(dataset, node)


def adapt_all(datasets: tuple[Any, ...], operation: str) -> list[Node]:
    """The arguments of an operation on several datasets."""
    if not datasets:
        raise TypeError(f"{operation} needs at least one dataset.")
    first = datasets[0]
    if len(datasets) == 1 and type(first) in (list, tuple) and first:
        if isinstance(first[0], Dataset) or hasattr(first[0], "columns"):
            raise TypeError(f"{operation} takes separate datasets: toys.{operation}(*datasets).")
    return [adapt(dataset) for dataset in datasets]


def recognise(dataset: Any) -> Node | None:
    """The node of a dataset that toys can gather from, or None."""
    if isinstance(dataset, Node):
        return dataset
    # It is looked up on the type, since a wrapper may forward attributes to a view inside it.
    if hook := getattr(type(dataset), "__toys_node__", None):
        return hook(dataset)  # type: ignore[no-any-return]
    if node := _plain_node(dataset):
        return _source(dataset, node)
    if holds_columns(dataset):
        return named_columns(dataset)
    for adapter in COMBINATORS:
        if node := adapter(dataset):
            return node.replace(hints=overlay(node.hints, hints_of(dataset)))
    return None


def _plain_node(dataset: Any) -> Node | None:
    kind = type(dataset)
    if kind in _NUMPY:
        return numpy_node(dataset) if dataset.ndim else None
    if kind is torch.Tensor or kind is torch.nn.Parameter:
        is_odd = dataset.layout is not torch.strided or dataset.is_nested or dataset.is_quantized
        return None if is_odd or not dataset.ndim else InMemory(Dense(dataset, "torch"))
    if kind is list or kind is tuple:
        return InMemory(Objects(dataset))
    if kind is range:
        small = max(abs(dataset.start), abs(dataset.stop), abs(dataset.step)) < 2**62
        return Range(dataset) if small else None
    if adapter := adapter_for(dataset):
        return adapter(dataset)
    return sliced_node(dataset) if is_sliced(dataset) else None


def _source(dataset: Any, node: Node) -> Node:
    if node.identity is not dataset:
        node.rooted(source_of(dataset, node.length))
    node.hints, node.lineage = hints_of(dataset), Lineage(type(dataset).__name__, node.length)
    return node


def needs_view(dataset: Any) -> bool:
    """Whether a loader must hold the view of a recognised dataset in its place.

    These have no rows of their own, or would send their whole content to each worker.
    """
    stack = [dataset]  # Each + of torch's nests one deeper, so this must not recurse.
    while stack:
        each = stack.pop()
        if isinstance(each, Subset):
            stack.append(each.dataset)
        elif isinstance(each, StackDataset | ConcatDataset):
            inner: Any = each.datasets
            stack += inner.values() if isinstance(inner, Mapping) else inner
        elif _source_needs_view(each):
            return True
    return False


def _source_needs_view(dataset: Any) -> bool:
    if type(dataset) in _NUMPY:
        return (
            bool(dataset.dtype.names) or np.ma.is_masked(dataset) or whole_map(dataset) is not None
        )
    if adapter_for(dataset):
        own_rows = Dataset, loaded("datasets.Dataset"), loaded("datasets.Column")
        return not isinstance(dataset, own_rows)
    return holds_columns(dataset) or is_sliced(dataset)


def adapt_column(values: Any) -> Node:
    """Any dataset as a node whose values are the cells of one column."""
    if type(values) in (list, tuple):
        fields = getattr(values[0], "_fields", ()) if values else ()
        return _source(values, node_of(column_of(list(values)), Meaning(made_from=fields)))
    whole = adapt(values)
    node = as_one_column(whole)
    # Only these may give lists of numbers, which a collator would not stack.
    if not (node.schema.known or node.schema.loose or isinstance(node.in_memory(), Ragged)):
        node = Convert(node, list_as_array, schema=Schema(meaning=node.schema.meaning.as_arrays))
    return node if node is whole else node.replace(hints=whole.hints, lineage=whole.lineage)


def named_columns(columns: Mapping[Any, Any]) -> Node:
    columns = columns_in(columns)
    parts = drawing_apart(columns.values(), map(adapt_column, columns.values()))
    return as_columns("columns", Schema(dict, tuple(columns)), parts)


def drawing_apart(datasets: Iterable[Any], nodes: Iterable[Node]) -> list[Node]:
    """The nodes of datasets that will stand side by side. One that is given twice draws twice."""
    seen, parts = set(), []
    for dataset, node in zip(datasets, nodes, strict=True):
        parts.append(node.drawn_again(object()) if id(dataset) in seen else node)
        seen.add(id(dataset))
    return parts


def as_columns(label: str, schema: Schema, parts: Sequence[Node]) -> Node:
    """Make each dataset's rows the cells of one column."""
    length = common_length(parts, label, schema.names)
    hints: dict[str, Any] = {}
    if any(part.hints for part in parts):
        hints = dict(without_row_collator(leftmost([part.hints for part in parts]), label))
        for name in set(naming_columns(hints)) - {"collate_fn"}:
            hints[name] = next(j for j, part in enumerate(parts) if name in part.hints)
        own = {j: hint for j, part in enumerate(parts) if (hint := part.hints.get("collate_fn"))}
        if lost := [hint for hint in own.values() if isinstance(hint, Lost)]:
            hints["collate_fn"] = lost[0]
        elif own:
            hints["collate_fn"] = {j: as_collator(hint, parts[j]) for j, hint in own.items()}
    if schema.named:
        label += f"({abridged(schema.names, 6)[1:-1]})"
    return derived(label, Columns(schema, parts, length), hints, *parts)


def common_length(parts: Sequence[Node], operation: str, names: Sequence[Any] = ()) -> int:
    lengths = [part.length for part in parts]
    if lengths.count(lengths[0]) < len(lengths):
        named = [
            f"{name}: {n}" for name, n in zip(names, lengths, strict=False) if name is not None
        ]
        given = "{" + ", ".join(named) + "}" if len(named) == len(lengths) else abridged(lengths)
        raise ValueError(
            f"{operation} needs equal lengths, but got {given} (from {min(lengths)} to "
            f"{max(lengths)} rows). Cut the longer ones with toys.subset."
            + " An array of shape (1, n) is one row: ravel it."
            * (min(lengths) == 1)
        )
    return lengths[0]


def check_dataset_type(dataset: Any) -> None:
    kind = type(dataset)
    name = kind.__name__
    if isinstance(dataset, type):
        problem = f"{dataset.__name__} is a class. Pass an instance of it."
    elif isinstance(dataset, DataLoader):
        problem = "this is a loader. Pass its dataset."
    elif isinstance(dataset, loaded("polars.LazyFrame")):
        problem = "a LazyFrame has no rows yet. Call its collect() first."
    elif isinstance(dataset, IterableDataset):
        problem = "this stream can only be read forwards. Store its rows with toys.save."
    elif isinstance(dataset, np.ndarray | torch.Tensor) and not dataset.ndim:
        problem = f"a 0-d {name} has no rows. Give it an axis."
    elif missing := [m for m in ("__len__", "__getitem__") if getattr(kind, m, None) is None]:
        fix = (
            "Pass a list or an array, or leave large data in its files: open those with "
            "toys.parquet or toys.lines, or read any others with toys.stream(paths, read)."
        )
        if isinstance(dataset, os.PathLike):
            fix = "Open it with toys.load, toys.parquet, toys.lines or toys.files."
        elif hasattr(kind, "__iter__"):
            fix = (
                "Collect it with list(), or if it is large, write it with toys.save and load that."
            )
        problem = f"{name} has no {' or '.join(missing)}. {fix}"
    else:
        return
    raise TypeError(f"not a dataset: {problem}")
