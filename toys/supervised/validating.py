"""The loss on held-out rows, which must not depend on how they were batched."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import torch

from toys.estimators.ranks import pooled
from toys.estimators.reading import ArrayChunk
from toys.supervised.objectives import Network, Objective
from toys.supervised.training import Losses

LOT_SIZE = 2**24
"""How many output values the loss is given at once."""

Outcome = tuple[torch.Tensor, torch.Tensor, Any]


def losses(model: Network, objective: Objective, read: Iterable[ArrayChunk], shard: bool) -> Losses:
    """The loss over many batches at once: with class weights, say, it is no mean of theirs."""
    device = model.placement()[1]

    def outcome(chunk: ArrayChunk) -> Outcome:
        outputs, target = objective.aligned(model.module(*model.inputs(chunk)), chunk.target)
        return outputs, target, objective.weights_for(target, chunk.weights)

    outcomes: Iterable[Outcome] = map(outcome, read)
    if shard:
        shares = pooled(lambda: [_on("cpu", each) for each in outcomes], shard)
        outcomes = (_on(device, each) for each in chain(*shares))
    has_weight = False
    for outputs, target, weights in _in_lots(outcomes):
        if total := len(target) if weights is None else float(weights.sum()):
            has_weight = True
            yield objective.mean(outputs, target, weights) * (len(target) / total), total
    if not has_weight:
        raise ValueError("every validation row has a weight of zero. Hold out more rows.")


def _on(device: Any, outcome: Outcome) -> Outcome:
    return tuple(None if each is None else each.to(device) for each in outcome)  # type: ignore[return-value]


def _in_lots(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    size = 0

    def lot_of(outcome: Outcome) -> Any:
        nonlocal size
        size += outcome[0].numel()
        return size // LOT_SIZE, outcome[0].shape[1:], outcome[1].shape[1:]

    for _, lot in groupby(outcomes, lot_of):
        outputs, targets, weights = zip(*lot, strict=True)
        yield (
            torch.cat(outputs),
            torch.cat(targets),
            None if weights[0] is None else torch.cat(weights),
        )
