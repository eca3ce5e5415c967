"""``hint``."""

from typing import Any

from toys.collate.by_column import as_collator
from toys.core.hints import check_names, normalised, overlay
from toys.node import Node, derived
from toys.ops.flow import also_on_streams
from toys.sources import adapt


@also_on_streams()
def hint(ds: Any, /, **hints: Any) -> Node:
    """The same rows, recommending these arguments to :func:`batches`.

    :param ds: a dataset or a stream.
    :param hints: the arguments, by name.

    >>> ds = toys.hint(range(5), batch_size=3)
    >>> list(toys.batches(ds))
    [tensor([0, 1, 2]), tensor([3, 4])]
    """
    source = adapt(ds)
    check_names(hints, "hint")
    hints = normalised(hints)
    as_collator(hints.get("collate_fn"), source)  # Raises if it names an unknown column.
    bucket = hints.get("bucket")
    for key in bucket if isinstance(bucket, tuple) else [bucket]:
        if source.schema.known and isinstance(key, int | str):
            source.schema.position(key)
    return derived(f"hint({', '.join(hints)})", source, overlay(source.hints, hints), source)
