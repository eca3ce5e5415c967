"""Numbering tokens and labels."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise, repeat
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks import Block, Dense, Ragged
from toys.collate.cells import is_record
from toys.core.checks import at_least
from toys.core.errors import abridged
from toys.core.pickling import exported_by, kept_as
from toys.core.schema import ARRAYS
from toys.core.trees import tupled
from toys.node.scan import each_row
from toys.sources import recognise
from toys.transforms.arrays import as_ids
from toys.transforms.base import Transform, only_cell


@exported_by("toys.transforms")
class Vocab(Transform):
    """Numbers tokens, given token sequences or a ``Counter``. A string is a sequence of characters.

    Id 0 is ``pad``, id 1 is ``unknown``, and ``specials`` follow. Then come the other tokens,
    commonest first and ties sorted.

    :param tokens: the sequences, as a collection or a dataset of one column, or each token's count.
    :param max_size: the most ids there may be, the reserved ones included.
    :param min_count: how often a token must occur to get an id.
    :param specials: more tokens to reserve ids for.
    :param pad: the token for padding.
    :param unknown: the token that stands for all those without an id.

    >>> vocab = toys.transforms.Vocab([["to", "be"], ["to", "do"]])
    >>> vocab(["to", "see", "do"])
    array([2, 1, 4])
    >>> vocab.decode([2, 1, 4]), len(vocab)
    (['to', '<unk>', 'do'], 5)
    """

    pad_id: int | None = 0
    unknown_id: int | None = 1

    def __init__(
        self,
        tokens: Any,
        *,
        max_size: int | None = None,
        min_count: int = 1,
        specials: Sequence[Any] = (),
        pad: Any = "<pad>",
        unknown: Any = "<unk>",
    ) -> None:
        reserved = [pad, unknown, *_several(specials, "specials")]
        if len(set(reserved)) < len(reserved):
            raise ValueError(f"pad, unknown and specials must all differ, but are {reserved}.")
        min_count = at_least(1, min_count, "min_count")
        if max_size is not None:
            at_least(len(reserved), max_size, f"max_size, which counts {reserved},")
        if not isinstance(tokens, Mapping):
            tokens = Counter(
                chain.from_iterable(self._cells(_several(tokens, "tokens"), _as_sequence))
            )
        elif not all(isinstance(count, Real) for count in tokens.values()):
            raise TypeError("a mapping must hold each token's count. Pass the sequences alone.")
        elif not isinstance(tokens, Counter) and _are_ids(sorted(tokens.values())):
            raise ValueError(
                "this mapping seems to hold ids, but Vocab takes counts. To keep those ids, map "
                "the mapping's own get over the tokens. If they are counts, pass a Counter."
            )
        kept = _sorted(t for t, n in tokens.items() if n >= min_count and t not in reserved)
        kept.sort(key=tokens.__getitem__, reverse=True)
        self._number([*reserved, *kept][:max_size], len(reserved))

    @staticmethod
    def labels(values: Any, *, unknown: Any = None) -> Labels:
        """Number whole values from 0, in sorted order.

        :param values: a collection, or a dataset of one column.
        :param unknown: the label that stands for all other values, and for NaN. It comes last,
            unless it is among the values. Without it, another value is an error.

        >>> labels = toys.transforms.Vocab.labels(["pos", "neg", "pos"], unknown="other")
        >>> labels("pos"), labels.decode(0), labels("meh")
        (1, 'neg', 2)
        """
        return Labels(values, unknown)

    def _number(self, tokens: Iterable[Any], reserved: int) -> None:
        self.tokens: tuple[Any, ...] = tuple(map(_plain, tokens))
        self._reserved = reserved
        self._has_words = any(not isinstance(t, str) or t[1:] for t in self.tokens[reserved:])
        self._ids: dict[Any, int] = {token: i for i, token in enumerate(self.tokens)}

    @property
    def classes(self) -> tuple[Any, ...]:
        """What each id stands for. A mapped column remembers it."""
        return self.tokens

    def _cells(self, rows: Any, convert: Callable[[Any], Any]) -> Iterator[Any]:
        """The values themselves, or the cells of a dataset of one column, as Python's own."""
        node = recognise(rows)
        is_dataset = node is not None and (node.schema.named or hasattr(rows, "__toys_node__"))
        for row in each_row(node) if node and is_dataset else rows:  # A frame would give its names.
            if type(row) is str or type(row) is list:
                yield row
            elif isinstance(row, tuple | Mapping) and (is_dataset or self._wraps_cell(row)):
                yield convert(only_cell(row, self))
            else:
                yield convert(row)

    def _wraps_cell(self, value: Any) -> bool:
        return is_record(value)

    def _lookup(self, tokens: Iterable[Any], count: int) -> NDArray[np.int64]:
        return np.fromiter(map(self._ids.get, tokens, repeat(self.unknown_id)), np.int64, count)

    def on_cell(self, cell: Any) -> Any:
        if isinstance(cell, torch.Tensor):
            return torch.as_tensor(self.on_cell(cell.numpy(force=True)), device=cell.device)
        if isinstance(cell, np.ndarray) and cell.ndim > 1:
            return self.on_cell(cell.ravel()).reshape(cell.shape)
        if isinstance(cell, str) and self._has_words:
            raise TypeError(
                f"this Vocab's tokens are not characters, but it got the string {cell[:30]!r}. "
                "Tokenise it first, or look one token up with vocab[token]."
            )
        tokens = _as_sequence(cell)
        ids = self._lookup(tokens, len(tokens))
        if self._is_of_characters and type(cell) is not str:
            words = [t for t in tokens if isinstance(t, str) and len(t) > 1 and t not in self._ids]
            if words and len(words) == len(tokens):
                raise ValueError(
                    f"this Vocab's tokens are characters, but it got words: {abridged(words, 3)}. "
                    "Build it from lists of words, as in Vocab([['the', 'cat']])."
                )
        return ids

    @property
    def _is_of_characters(self) -> bool:
        return not self._has_words and 0 < self._reserved < len(self.tokens)

    def on_block(self, block: Block) -> Block | None:
        block = block.as_arrays()
        try:
            if isinstance(block, Ragged):
                ids = self.on_cell(block.compact())
                return Ragged.packed(ids, block.shapes, block.cells)
            if isinstance(block, Dense) and block.data.ndim > 1:
                return block.like(self.on_cell(block.data))
            return self._on_flat_block(block)
        except TypeError, ValueError:
            return None  # Cell by cell, the error names its row.

    def _on_flat_block(self, block: Block) -> Block | None:
        cells = list(block)
        types = set(map(type, cells))
        if not types <= ({list} if self._has_words else {list, str}):
            return None
        lengths = np.fromiter(map(len, cells), np.intp, len(cells))
        ids = self._lookup(chain.from_iterable(cells), int(lengths.sum()))
        if self._is_of_characters and list in types and (ids < self._reserved).any():
            return None  # The unknown ones may be words.
        return Ragged.packed(ids, lengths[:, None])

    def decode(self, ids: Any) -> Any:
        """The token of one id, or the (nested) list of tokens of several, padding included.

        :param ids: an integer, or a list, an array or a tensor of them.
        """
        ids = _plain(ids)
        if isinstance(ids, list) and ids and isinstance(ids[0], (list, *ARRAYS)):
            return [self.decode(each) for each in ids]
        ids = as_ids(ids, len(self), "decode").tolist()
        return [self.tokens[i] for i in ids] if isinstance(ids, list) else self.tokens[ids]

    def __getitem__(self, token: Any) -> int:
        """The id of one token."""
        return int(self._lookup([_plain(token)], 1)[0])

    def __contains__(self, token: Any) -> bool:
        return _plain(token) in self._ids

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and (other.tokens, other.unknown_id) == (
            self.tokens,
            self.unknown_id,
        )

    def __hash__(self) -> int:
        return hash(self.tokens)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({abridged(self.tokens, 6)})"

    def save(self, path: str | PathLike[str]) -> None:
        """Write a JSON file, for :meth:`load`.

        :param path: the file.
        """
        saved: dict[str, Any] = {"reserved": self._reserved, "tokens": self.tokens}
        if not self._reserved and self.unknown_id is not None:
            saved["unknown"] = self.unknown_id
        Path(path).write_text(json.dumps(saved, indent=0), "ascii")

    @staticmethod
    def load(path: str | PathLike[str]) -> Vocab:
        """Read a file that :meth:`save` wrote.

        :param path: the file.
        """
        match saved := json.loads(Path(path).read_bytes()):
            case {"reserved": int(reserved), "tokens": list(tokens)}:
                vocab = Vocab({}) if reserved else Labels(())
                vocab._number(map(tupled, tokens), reserved)
                if "unknown" in saved:
                    vocab.unknown_id = saved["unknown"]
                return vocab
        raise ValueError(f"{path} holds no vocabulary. Give a file that Vocab.save wrote.")


@kept_as("labels")
class Labels(Vocab):
    """What :meth:`Vocab.labels` gives. A list or array of values maps to an array of ids."""

    pad_id: int | None = None
    unknown_id: int | None = None

    def __init__(self, values: Any, unknown: Any = None) -> None:
        distinct = set(self._cells(_plain(_several(values, "values")), _plain))
        labels = _sorted(value for value in distinct if value == value)
        if unknown != unknown or (unknown is None and len(labels) < len(distinct)):
            raise ValueError(
                "NaN cannot be a label. Drop or fill the rows that lack one, or give them one "
                "with unknown='other'."
            )
        self._number(labels + [unknown] * (unknown is not None and unknown not in distinct), 0)
        if unknown is not None:
            self.unknown_id = self._ids[unknown]

    def _wraps_cell(self, value: Any) -> bool:
        return isinstance(value, Mapping)

    def is_row(self, value: Any) -> bool:
        if not isinstance(value, tuple):
            return isinstance(value, Mapping)
        return not any(isinstance(label, tuple) for label in self.tokens)

    def _lookup(self, tokens: Iterable[Any], count: int) -> NDArray[np.int64]:
        if self.unknown_id is not None:
            return super()._lookup(tokens, count)
        try:
            return np.fromiter(map(self._ids.__getitem__, tokens), np.int64, count)
        except KeyError as error:
            raise ValueError(
                f"{error.args[0]!r} is not one of the labels {abridged(self.tokens)}. "
                "Give all other values one label with Vocab.labels(values, unknown='other'), or "
                "drop the row with toys.filter."
            ) from None

    def on_cell(self, cell: Any) -> Any:
        is_several = isinstance(cell, list) or getattr(cell, "ndim", 0) > 0
        return super().on_cell(cell) if is_several else self[cell]

    def _on_flat_block(self, block: Block) -> Block | None:
        values = block.data.tolist() if isinstance(block, Dense) else list(block)
        return Dense(self._lookup(values, block.length), "python")


def _are_ids(values: list[Any]) -> bool:
    """Whether sorted numbers are consecutive, as counts hardly ever are."""
    is_run = len(values) > 1 and all(b == a + 1 for a, b in pairwise(values))
    return is_run and (values[0] == 0 or len(values) >= 5)


def _several(values: Any, name: str) -> Any:
    if isinstance(values, str | bytes):
        raise TypeError(f"{name} must be a collection, not one string. Put it in a list.")
    return values


def _as_sequence(cell: Any) -> Any:
    tokens = _plain(cell)
    if not hasattr(tokens, "__iter__"):
        raise TypeError(
            f"Vocab needs a sequence of tokens, not {tokens!r}. Tokenise it into a list, "
            "or number whole values with Vocab.labels."
        )
    return tokens if hasattr(tokens, "__len__") else list(tokens)


def _plain(value: Any) -> Any:
    """Python's own values, since tensors hash by identity and JSON knows no NumPy."""
    return value.tolist() if isinstance(value, (np.generic, *ARRAYS)) else value


def _sorted(tokens: Iterable[Any]) -> list[Any]:
    listed = list(tokens)
    try:
        return sorted(listed)
    except TypeError:
        return sorted(listed, key=lambda token: repr(_plain(token)))
