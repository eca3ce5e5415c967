"""An estimator's arguments as one dataset, and how its columns are read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from toys.api import columns
from toys.api import zip as zip_datasets
from toys.blocks import Block, Dense
from toys.blocks.export import concatenated
from toys.blocks.infer import numbers
from toys.collate.base import Collator
from toys.collate.by_column import by_position
from toys.collate.default import stack
from toys.collate.plain import Stack
from toys.core.hints import Hints
from toys.core.schema import ATOMS, Schema
from toys.estimators.streaming import Data, OpenStream, head
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.select import cells_at, features_whole
from toys.sources import adapt
from toys.streams import Stream
from toys.view import View

_SEE_COLUMNS = ("collate_fn", "bucket", "max_tokens", "sampler", "batch_sampler")


def zipped(datasets: Sequence[Any]) -> Data:
    """The one dataset that the arguments of an estimator or a model stand for."""
    if not datasets:
        raise TypeError("expected a dataset, or several to be zipped, but got none.")
    first, *others = datasets
    if others:
        return zip_datasets(*[columns(d) if _is_flat_list(d) else d for d in datasets])
    return OpenStream(first) if isinstance(first, Stream) else View(adapt(first))


def _is_flat_list(dataset: Any) -> bool:
    """Packed, its form is known, which keeps the arrays beside it on the fast path."""
    return type(dataset) is list and set(map(type, dataset)) <= ATOMS


def is_in_arrays(node: Node) -> bool:
    """Whether the rows are only gathered from arrays, so that each read is cheap and the same."""
    leaves = (each for each in node.walk() if not each.children)
    return not node.runs_code and all(isinstance(each.in_memory(), Dense) for each in leaves)


def targets(data: Data) -> NDArray[Any]:
    """The last column, reading no other if that can be helped."""
    nodes = data.pieces(None, False) if isinstance(data, OpenStream) else [head(data)]
    return concatenated([all_cells(cells_at(node, -1), "targets") for node in nodes])


@contextmanager
def advising_held_out(data: Data) -> Iterator[None]:
    """Add the likely fix to an error on rows that are read without their ``augment``."""
    try:
        yield
    except Exception as error:
        if not head(data).augmented and any(node.augmented for node in head(data).walk()):
            error.add_note(
                "These rows are held out, so they were not augmented. If your function also "
                "converts the cells, to another dtype or shape say, give that step alone as "
                "toys.augment(..., held_out=convert)."
            )
        raise


def unsplit(node: Node, arguments: Hints, *, supervised: bool) -> Node:
    """:func:`features_whole`, unless some argument of the loader needs to see the columns."""
    sees_columns = any(arguments.get(name) is not None for name in _SEE_COLUMNS)
    return node if sees_columns else features_whole(node, supervised=supervised)


def stacking_lists(collate_fn: Any, node: Node) -> Any:
    """A ``collate_fn`` under which lists of numbers are vectors. torch would transpose them."""
    if callable(collate_fn):
        return collate_fn
    schema = node.describe()
    unknown = [
        j for j in range(schema.width) if not (node.schema.known and node.column(j).schema.known)
    ]
    return dict.fromkeys(unknown, _StackLists()) | by_position(collate_fn or {}, schema) or None


class _StackLists(Collator):
    def collate(self, block: Block) -> Any:
        first = block.value(0)
        is_vector = type(first) is list and numbers(first) is not None
        return Stack().collate(block) if is_vector and not block.schema.loose else stack(block)


def columns_of(batch: Any, schema: Schema) -> list[Any]:
    """The columns of a collated batch of rows of this form."""
    kind = type(batch)
    if schema.container is object and kind is not tuple:
        return [batch]
    if kind is list or kind is tuple or (kind is schema.container and kind is not dict):
        return list(batch)
    if isinstance(batch, Mapping):
        names = schema.names if set(batch) == set(schema.names) else batch
        return [batch[name] for name in names]
    return [batch]
