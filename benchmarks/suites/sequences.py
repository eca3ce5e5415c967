"""Padding, bucketing and encoding sequences of varying length."""

from collections import Counter
from functools import partial
from itertools import chain

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence, pad_sequence
from torch.utils.data import BatchSampler, DataLoader, RandomSampler

import toys
from benchmarks.harness import LIMIT, Case, same_values
from benchmarks.peers import STOCK, order
from toys.collate import List, Pack, Pad
from toys.samplers import FixedBucketSampler, SortedBucketSampler, TokenBudgetSampler
from toys.transforms import Vocab

RNG = np.random.default_rng(0)
pad = partial(pad_sequence, batch_first=True)
FLAT = "gather from one flat buffer"


class Corpus:
    """Labelled sequences, in the form that each side would prepare once before training."""

    def __init__(self, count, least, most, ids=30_000):
        self.name = f"{count:,} sequences of {least} to {most}"
        self.lengths = RNG.integers(least, most + 1, count)
        arrays = [RNG.integers(0, ids, n) for n in self.lengths]
        self.labels = RNG.integers(0, 2, count).tolist()
        self.tensors = list(zip(map(torch.from_numpy, arrays), self.labels, strict=True))
        self.lists = list(zip(map(np.ndarray.tolist, arrays), self.labels, strict=True))
        self.packed = toys.columns(arrays, self.labels)
        self.flat = np.concatenate([*arrays, np.zeros(most, int)])
        self.starts = self.lengths.cumsum() - self.lengths


def stock(rows, size, collate):
    def collate_fn(batch):
        sequences, labels = zip(*batch, strict=True)
        return collate(sequences), torch.tensor(labels)

    return lambda: DataLoader(rows, size, shuffle=True, collate_fn=collate_fn)


def ours(ds, size, collator):
    return lambda: toys.batches(ds, size, shuffle=True, collate_fn={0: collator})


def pad_lists(sequences):
    return pad([torch.tensor(sequence) for sequence in sequences])


def flat_gather(corpus, size, finish=lambda ids, lengths: ids):
    """Each row is a window of the buffer, whose surplus is then set to zero."""
    labels, longest = np.array(corpus.labels), corpus.lengths.max()
    windows = sliding_window_view(corpus.flat, longest)
    surplus = np.arange(longest) >= np.arange(longest + 1)[:, None]
    for index in order(len(labels), size):
        lengths = corpus.lengths.take(index)
        width = lengths.max()
        ids = windows[corpus.starts.take(index), :width]
        np.copyto(ids, 0, where=surplus[lengths, :width])
        batch = finish(torch.from_numpy(ids), torch.from_numpy(lengths))
        yield batch, torch.from_numpy(labels.take(index))


def padding(name, corpus, size, targets=()):
    peers = {
        "pad_sequence": stock(corpus.tensors, size, pad),
        "pad_sequence over lists": stock(corpus.lists, size, pad_lists),
        FLAT: partial(flat_gather, corpus, size),
    }
    targets = dict(zip(peers, targets, strict=False))
    return Case(name, ours(corpus.packed, size, Pad()), peers, targets)


def other_collators(corpus, size):
    def packed(ids, lengths):
        return pack_padded_sequence(ids, lengths, batch_first=True, enforce_sorted=False)

    def listed():
        for index in order(len(corpus.labels), size):
            sequences, labels = zip(*(corpus.tensors[i] for i in index.tolist()), strict=True)
            yield list(sequences), torch.tensor(labels)

    job = f"other collators on those sequences, batch {size}"
    pack = partial(pack_sequence, enforce_sorted=False)
    yield Case(
        f"{job}: Pack",
        ours(corpus.packed, size, Pack()),
        {
            STOCK: stock(corpus.tensors, size, pack),
            FLAT: partial(flat_gather, corpus, size, packed),
        },
    )
    yield Case(
        f"{job}: List",
        ours(corpus.packed, size, List()),
        {STOCK: stock(corpus.tensors, size, list), "a bare loop": listed},
    )


def large_cells():
    clips = [torch.rand(n, 80) for n in RNG.integers(200, 1000, 320)]

    def slices():
        for index in order(len(clips), 16):
            cells = [clips[i].numpy() for i in index]
            batch = np.empty((len(cells), max(map(len, cells)), 80), np.float32)
            for place, cell in zip(batch, cells, strict=True):
                place[: len(cell)], place[len(cell) :] = cell, 0
            yield torch.from_numpy(batch), torch.zeros(len(cells), dtype=torch.int64)

    return Case(
        "Pad, 320 spectrograms of 200 to 1,000 frames, batch 16",
        ours(toys.columns(clips, [0] * 320), 16, Pad()),
        {"pad_sequence": stock([(clip, 0) for clip in clips], 16, pad), "one copy": slices},
        {"one copy": LIMIT},
    )


def same_rows(ours, theirs):
    assert sorted(chain(*ours)) == sorted(chain(*theirs))


def sampling(count):
    lengths = RNG.integers(12, 501, count)

    def pooled():
        """Shuffles, sorts 100 batches at a time by length, and shuffles the batches."""
        pools = np.split(RNG.permutation(count), range(1600, count, 1600))
        rows = np.concatenate([pool[lengths[pool].argsort()] for pool in pools]).tolist()
        return (rows[start : start + 16] for start in RNG.permutation(range(0, count, 16)).tolist())

    usual = "BatchSampler(RandomSampler)"
    peers = {usual: lambda: BatchSampler(RandomSampler(lengths), 16, False), "argsort": pooled}
    targets = {usual: 1} if count == 1_000_000 else {}
    sizes = {FixedBucketSampler: 16, SortedBucketSampler: 16, TokenBudgetSampler: 4096}
    for kind, size in sizes.items():
        make = partial(kind, lengths, size, shuffle=True)
        yield Case(
            f"buckets of {count:,} lengths: {kind.__name__}", make, peers, targets, same_rows
        )


def vocabularies(corpus, short):
    words = [[f"w{i}" for i in ids] for ids, _ in corpus.lists[:2000]]
    names = ["".join(chr(65 + i) for i in ids) for ids, _ in short.lists]

    def ranked(counts):
        return ["<pad>", "<unk>", *sorted(sorted(counts), key=counts.get, reverse=True)]

    def updated(texts):
        counts = Counter()
        for text in texts:
            counts.update(text)
        return ranked(counts)

    for name, texts in {"2,000 lists of words": words, "25,000 short strings": names}.items():
        yield Case(
            f"building a Vocab: {name}",
            lambda texts=texts: Vocab(texts).tokens,
            {
                "Counter.update": partial(updated, texts),
                "one Counter": lambda texts=texts: ranked(Counter(chain.from_iterable(texts))),
            },
            check=same_values,
            drain=False,
        )


def cases():
    corpus, short = Corpus(25_000, 12, 500), Corpus(25_000, 2, 15, ids=60)
    for size in 16, 256:
        yield padding(f"Pad, {corpus.name}: batch {size}", corpus, size, (3, 20))
    yield from other_collators(corpus, 64)
    few = Corpus(10, 2, 15)
    yield padding(f"Pad, {few.name}, batch 4", few, 4)
    yield large_cells()
    yield from sampling(1_000_000)
    yield from sampling(1_000)
    yield from vocabularies(corpus, short)
