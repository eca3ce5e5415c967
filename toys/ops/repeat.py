"""``repeat``."""

from typing import Any

from toys.core.checks import at_least
from toys.core.computed import Cycle
from toys.core.hints import after_row_change
from toys.core.limits import check_length
from toys.node import Node, derived
from toys.ops.chain import Chain
from toys.ops.flow import flow_of
from toys.ops.subset import take
from toys.sources import adapt


def repeat(ds: Any, times: int) -> Node:
    """All the rows, ``times`` times over.

    :param ds: a dataset or a stream.
    :param times: how often.

    >>> list(toys.repeat([1, 2], 2))
    [1, 2, 1, 2]
    """
    times = at_least(0, times, "times")
    if flow := flow_of(ds):
        return Chain(repeat(flow.head(), times), [flow], times)  # type: ignore[return-value]
    source = adapt(ds)
    places = range(source.length * times)
    check_length(places.stop)
    node = take(source, Cycle(places, source.length) if len(places) > source.length else places)
    hints = source.hints if times == 1 else after_row_change(source.hints, "repeat")
    return derived(f"repeat({times})", node, hints, source)
