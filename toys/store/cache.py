"""``cache``."""

import os
from typing import Any

from toys.core.checks import at_least
from toys.core.limits import check_listable
from toys.core.origins import to_keep
from toys.node import Node, derived
from toys.ops.flow import Flow, flow_of
from toys.sources import adapt
from toys.store.chance import Chance
from toys.store.evaluate import Evaluation
from toys.store.lasting import kept_at
from toys.store.memory import MemoryWriter


def cache(
    ds: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    num_workers: int = 0,
    seed: int | None = None,
) -> Node:
    """Evaluate every row once, into packed columns.

    :param ds: a dataset or a stream.
    :param path: a folder in which the rows are kept for later runs. It is rebuilt, with a warning
        that says why, once a source or a function has changed. Without it they stay in memory,
        where cells that cannot be packed are kept as they are.
    :param num_workers: how many processes share the work. Under ``joblib.parallel_config``, that
        backend does it, which may be a Dask cluster.
    :param seed: freezes one draw of rows that are random, which are otherwise refused.

    >>> words = toys.cache(toys.map(["to be", "or"], str.split))
    >>> words[0]
    (['to', 'be'],)
    """
    source = flow_of(ds) or adapt(ds)
    chance, workers = Chance.of(source, "cache", seed), at_least(0, num_workers, "num_workers")
    evaluation = Evaluation(chance, workers)
    if path is not None:
        node = kept_at(path, source, evaluation)
    else:
        check_listable(source.length if isinstance(source, Node) else 0, "cache")
        evaluation.write(writer := MemoryWriter(), source)
        node = writer.node()
    if isinstance(source, Flow):
        if path is not None:  # An earlier run may have done the reading.
            source.found_reuse = node.origin().get("reuse")
        origin, source = source.origin(node.length), source.head()
    else:
        origin = to_keep(source.origin(), source.length)
    return derived("cache", node.rooted(origin), source.hints, source)
