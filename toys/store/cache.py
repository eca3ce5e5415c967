"""``cache``."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.checks import at_least
from toys.core.limits import check_listable
from toys.core.origins import to_keep
from toys.node import Node, derived
from toys.ops.flow import Flow, flow_of
from toys.sources import adapt
from toys.store.chance import Chance
from toys.store.decode import decoded
from toys.store.evaluate import Evaluation
from toys.store.writer import Layout, Writer


def cache(ds: Any, *, num_workers: int = 0, seed: int | None = None) -> Node:
    """Evaluate every row of a dataset or a stream once, into packed columns in memory.

    ``num_workers`` processes share the work. Under ``joblib.parallel_config``, that backend does
    it, which may be a Dask cluster. Cells that cannot be packed are kept as they are.

    Rows that are random are refused, unless ``seed`` asks to freeze one draw of them.

    >>> words = toys.cache(toys.map(["to be", "or"], str.split))
    >>> words[0]
    (['to', 'be'],)
    """
    source = flow_of(ds) or adapt(ds)
    chance, workers = Chance.of(source, "cache", seed), at_least(0, num_workers, "num_workers")
    evaluation, writer = Evaluation(chance, workers), Writer(_Memory)
    if isinstance(source, Flow):
        evaluation.write_stream(writer, source)
        origin, source = source.origin(writer.length), source.head()
    else:
        check_listable(source.length, "cache")
        evaluation.write_dataset(writer, source)
        origin = to_keep(source.origin(), source.length)
    return derived("cache", _node(writer.finish()).rooted(origin), source.hints, source)


class _Memory(io.BytesIO):
    def finish(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        return np.frombuffer(self.getvalue(), dtype).reshape(shape)  # getvalue() copies nothing.


def _node(layout: Layout, *, in_sequence: bool = False) -> Node:
    arrays = layout.get("arrays", {})
    if "shapes" in arrays or (in_sequence and layout.get("cells") == "python"):
        arrays["values"] = _narrowed(arrays["values"])
    is_sequence = layout["type"] == "sequence"
    parts = [_node(part, in_sequence=is_sequence) for part in layout.get("parts", ())]
    return decoded(layout, arrays, parts)


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Token ids need a quarter or half of the 64 bits that they come in."""
    if values.dtype.kind in "iu" and values.size:
        least, greatest = int(values.min()), int(values.max())
        for code in "BbHhIi":
            limits = np.iinfo(code)
            if limits.bits < 8 * values.itemsize and limits.min <= least <= greatest <= limits.max:
                return values.astype(code)
    return values
