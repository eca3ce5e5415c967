"""The collator for Hugging Face's models."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import torch

from toys.blocks import Block, Ragged, Table, table_of
from toys.collate.base import Collator, check_filled
from toys.collate.cells import is_integer, is_record
from toys.collate.default import stack_table
from toys.collate.padding import Pad
from toys.core.checks import at_least
from toys.core.errors import BatchError, abridged
from toys.core.pickling import exported_by
from toys.core.schema import ARRAYS, record

IGNORED = -100
"""The label that torch's cross entropy leaves out."""

_ANSWERS = {"completion_mask", "assistant_masks"}
"""What TRL and chat templates call a column that is 1 at the tokens to learn."""
_BESIDE = {"attention_mask", "position_ids", "token_type_ids", *_ANSWERS}


class Off(int):
    """False, for loops that call ``to(device)`` on everything in a batch."""

    def __repr__(self) -> str:
        return "False"

    def to(self, *_: Any, **__: Any) -> Off:
        return self


@exported_by("toys.collate")
@dataclass(frozen=True)
class Tokens(Collator):
    """Makes what a Hugging Face model takes: ``input_ids``, ``attention_mask``, ``labels``.

    The labels are the ids, unless the rows have ``labels`` or a ``label``. Other sequences of
    numbers are padded with 0. Rows from :func:`toys.pack` get ``position_ids`` in place of the
    mask, no label for a sequence's first token, and ``use_cache=False``, without which a model
    ignores their bounds.

    :param pad_id: the id to pad with. Padded labels are -100.
    :param side: where the padding goes. Generating needs ``"left"``.
    :param round_to: pads to a multiple of this.

    >>> toys.collate.Tokens(0)([{"input_ids": [5, 6]}, {"input_ids": [7]}])
    {'input_ids': tensor([[5, 6], [7, 0]]), 'attention_mask': tensor([[1, 1], [1, 0]]),
     'labels': tensor([[   5,    6], [   7, -100]])}
    """

    pad_id: int
    _: KW_ONLY
    side: Literal["right", "left"] = "right"
    round_to: int = 1

    def __post_init__(self) -> None:
        if self.pad_id is None:
            raise TypeError("pad_id is None. If the tokenizer has none, pass its eos_token_id.")
        vars(self)["pad_id"] = at_least(0, self.pad_id, "pad_id")
        Pad(side=self.side, round_to=self.round_to)  # It checks them.

    @cached_property
    def _pad(self) -> Pad:
        return Pad(side=self.side, round_to=self.round_to, lengths=True)

    def collate(self, block: Block) -> dict[str, Any]:
        table = _named(block)
        own = {
            j: partial(self._padded, name)
            for j, (name, cells) in enumerate(zip(table.schema.names, table.parts, strict=True))
            if name == "input_ids" or _is_sequence(cells)
        }
        batch = stack_table(table, own)
        lengths = {}
        for name in (table.schema.names[j] for j in own):
            batch[name], lengths[name] = batch[name]
        _check_lengths(lengths)
        batch = self._masked(batch, lengths)
        for name in batch.keys() & _ANSWERS:
            batch["labels"][batch.pop(name) == 0] = IGNORED
        return batch

    def _masked(self, batch: dict[str, Any], lengths: dict[str, list[int]]) -> dict[str, Any]:
        if "position_ids" in batch and "attention_mask" in batch and self.side == "right":
            _check_unpadded(batch.pop("attention_mask"), lengths["input_ids"])
        if "position_ids" in batch:
            return self._of_packed(batch, lengths)
        if "attention_mask" not in batch:
            batch["attention_mask"] = torch.zeros_like(batch["input_ids"])
            self._fill(batch["attention_mask"].numpy(), lengths["input_ids"], 1, data=True)
        if "labels" not in batch:
            is_data = batch["attention_mask"].bool()
            is_data[:, 1:] &= batch["attention_mask"][:, :-1].bool()  # Padding predicts nothing.
            batch["labels"] = batch["input_ids"].where(is_data, IGNORED)
        return batch

    def _padded(self, name: str, cells: Block) -> tuple[torch.Tensor, list[int]]:
        batch, lengths = self._pad.collate(cells)
        batch, lengths = batch.cpu(), lengths.tolist()
        batch = batch.long() if is_integer(batch.dtype) else batch
        if value := {"input_ids": self.pad_id, "labels": IGNORED}.get(name):
            self._fill(batch.numpy(), lengths, value)
        return batch, lengths

    def _fill(self, batch: Any, lengths: list[int], value: int, *, data: bool = False) -> None:
        """Set the padding of each row, or else its ``data``."""
        for row, length in zip(batch, lengths, strict=True):
            edge = length if self.side == "right" else len(row) - length
            if data or length < len(row):
                row[slice(edge) if data == (self.side == "right") else slice(edge, None)] = value

    def _of_packed(self, batch: dict[str, Any], lengths: dict[str, list[int]]) -> dict[str, Any]:
        if self.side == "left":
            raise ValueError("packed rows are padded on the right. Drop side='left'.")
        positions = batch["position_ids"].numpy()
        labels = batch["labels"].numpy() if "labels" in batch else batch["input_ids"].numpy().copy()
        for k, length in enumerate(lengths["input_ids"]):
            if length < positions.shape[1]:  # The padding is one more sequence.
                positions[k, length:] = np.arange(positions.shape[1] - length)
                labels[k, length:] = IGNORED
        labels[positions == 0] = IGNORED
        batch["labels"] = torch.from_numpy(labels)
        return batch | {"use_cache": Off()}


def _named(block: Block) -> Table:
    """The rows, with the names that a model has for their columns."""
    check_filled(block)
    if not isinstance(block, Table) and not is_record(block.value(0)):
        return Table(record(("input_ids",), mapping=True), [block], block.length)
    table = table_of(block)
    names = list(table.schema.names)
    if "labels" not in names:
        names = ["labels" if name == "label" else name for name in names]
    others = [name for name in names if name not in ("attention_mask", "labels", "position_ids")]
    if len(others) == 1:
        names[names.index(others[0])] = "input_ids"
    if "input_ids" not in names or None in names:
        raise ValueError(
            f"Tokens needs named columns, one of them 'input_ids', not {abridged(names)}. "
            "Give dict rows, as toys.columns(input_ids=...) and a mapped tokenizer do."
        )
    if isinstance(table.parts[names.index("input_ids")].value(0), Mapping):
        raise TypeError("the tokenizer's results are in one column. Map it over whole rows.")
    return Table(record(tuple(names), mapping=True), table.parts, table.length)


def _is_sequence(cells: Block) -> bool:
    if isinstance(cells, Ragged):
        return bool(cells.shapes.shape[1] == 1)
    first = cells.value(0)
    if isinstance(first, list | tuple):
        return not (first and isinstance(first[0], str | list | tuple))
    return isinstance(first, ARRAYS) and first.ndim == 1


def _check_lengths(lengths: dict[str, list[int]]) -> None:
    for name in lengths.keys() & _BESIDE:
        if lengths[name] != lengths["input_ids"]:
            raise BatchError(
                f"in $0, {name} and input_ids differ in length. Cut them alike, or keep only "
                "input_ids with toys.select.",
                int(np.not_equal(lengths[name], lengths["input_ids"]).argmax()),
            )


def _check_unpadded(mask: torch.Tensor, lengths: list[int]) -> None:
    for place in np.flatnonzero(mask.numpy().sum(axis=1) < lengths)[:1].tolist():
        problem = "$0 is packed, but its attention_mask shows padding. Tokenise without padding."
        raise BatchError(problem, place)
