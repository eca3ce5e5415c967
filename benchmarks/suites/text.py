"""Preparing data for language models, and windows over many series."""

import shutil
import tempfile
from bisect import bisect_left, insort
from collections import deque

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch.utils.data import DataLoader

import toys
from benchmarks.harness import Case, same_batches
from benchmarks.peers import Rows, order
from tests.support import DATA

TRL, MAP = "TRL's pack_dataset", "Hugging Face's batched map"
PADDED = "take from padded rows"


def best_fit(lengths, size):
    """The documents in each row. What is left of each goes into the fullest row that has room."""
    whole, rest = np.divmod(lengths, size)
    rows, rooms = [[k] for k in np.arange(len(lengths)).repeat(whole).tolist()], []
    longest = np.argsort(-rest)[: np.count_nonzero(rest)]
    for k, length in zip(longest.tolist(), rest[longest].tolist(), strict=True):
        if (place := bisect_left(rooms, (length,))) < len(rooms):
            room, row = rooms.pop(place)
        else:
            room, row = size, len(rows)
            rows.append([])
        rows[row].append(k)
        if room > length:
            insort(rooms, (room - length, row))
    return rows


def packing(count, size, targets):
    import datasets
    from trl import pack_dataset
    from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

    datasets.disable_progress_bars()
    rng = np.random.default_rng(0)
    offsets = np.append(0, np.ceil(rng.lognormal(np.log(200), 1, count)).cumsum()).astype(np.int32)
    ids = pa.ListArray.from_arrays(offsets, rng.integers(50_000, size=offsets[-1], dtype=np.int32))
    ours, theirs = (
        toys.hint(pa.table({"input_ids": ids})),
        datasets.Dataset(pa.table({"input_ids": ids})),
    )

    def as_tight(packed, peer):
        wasted = [1 - offsets[-1] / (size * len(each)) for each in (packed, peer)]
        print("Space wasted by toys and by a peer: {:.3%}, {:.3%}".format(*wasted))
        assert toys.lengths(packed).sum() == offsets[-1] and wasted[0] <= wasted[1]
        assert wasted[0] < 0.001 or not targets

    def as_many_tokens(*epochs):
        for batches in epochs:
            assert sum(len(batch["input_ids"]) for batch in batches) == rows

    name = f"{count:,} documents into rows of {size:,}"
    runs = lambda: toys.pack(ours, size), lambda: pack_dataset(theirs, size, "bfd_split")
    peers = {TRL: runs[1], "best fit by bisect": lambda: best_fit(np.diff(offsets), size)}
    yield Case(f"pack: {name}", runs[0], peers, targets and {TRL: 30}, as_tight, drain=False)
    packed, peer = runs[0](), runs[1]()
    rows = min(len(packed), 4000)
    packed, peer, stock = packed[:rows], peer.select(range(rows)), "DataLoader with TRL's collator"
    collator = DataCollatorForLanguageModeling(0)
    # The expert has written the rows out beforehand, which takes a second copy of the tokens.
    whole = next(iter(toys.batches(packed, rows, collate_fn=toys.collate.Tokens(0))))
    padded = {key: whole[key].numpy() for key in ("input_ids", "position_ids", "labels")}

    def taken():
        for index in order(rows, 8):
            batch = {key: torch.from_numpy(each.take(index, 0)) for key, each in padded.items()}
            yield batch | {"use_cache": False}

    yield Case(
        f"packed rows through Tokens, batch 8: {rows:,} rows of {size:,}",
        lambda: toys.batches(packed, 8, shuffle=True, collate_fn=toys.collate.Tokens(0)),
        {
            stock: lambda: DataLoader(peer, 8, shuffle=True, collate_fn=collator),
            PADDED: taken,
        },
        targets and {stock: 20},
        as_many_tokens,
        checks={PADDED: same_batches},
    )


def tokenising(folder):
    import datasets
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2", model_max_length=10**6)
    texts = [path.read_text("utf-8") for path in sorted((DATA / "imdb").glob("*/*/*.txt"))] * 3
    table = datasets.Dataset.from_dict({"text": texts})

    def tokenise(batch):
        return tokenizer(batch["text"])

    def again():
        return toys.cache(toys.map(table, tokenise, batched=True), f"{folder}/tokens")

    def first():
        shutil.rmtree(f"{folder}/tokens", ignore_errors=True)
        return again()

    def peer():
        where = {"cache_file_name": f"{folder}/tokens.arrow", "load_from_cache_file": False}
        return table.map(tokenise, batched=True, remove_columns="text", **where)

    def bare():
        encodings = tokenizer.backend_tokenizer.encode_batch_fast(texts)
        ids = [each.ids for each in encodings]
        table = pa.table({"input_ids": pa.array(ids, pa.list_(pa.int32()))})
        with pa.ipc.new_file(f"{folder}/bare.arrow", table.schema) as file:
            file.write(table)
        return ({"input_ids": each} for each in ids)

    def same_ids(ours, theirs):
        assert [list(row["input_ids"]) for row in ours] == [list(r["input_ids"]) for r in theirs]

    name = f"{len(texts):,} reviews to stored tokens"
    yield Case(
        name,
        first,
        {MAP: peer, "encode_batch_fast to Arrow": bare},
        {MAP: 1},
        same_ids,
        drain=False,
    )
    once = "the first run of toys"
    yield Case(f"{name}, second run", again, {once: first}, {once: 20}, same_ids, drain=False)


def series():
    count, days, one = 5000, 200, "toys over one series as long"
    rng = np.random.default_rng(0)
    columns = {name: rng.random(count * days, np.float32) for name in ("price", "sold")}
    frame = pd.DataFrame({"shop": np.arange(count).repeat(days), **columns})

    def epoch(frame, **groups):
        windows = toys.windows(frame, 28, ahead=7, **groups)
        return toys.batches(toys.select(windows, "price", "sold", "future"), 256, shuffle=True)

    def arrays(frame):
        frame = frame.sort_values("shop", kind="stable")
        shops, price, sold = (frame[name].to_numpy() for name in frame)
        return np.flatnonzero(shops[:-34] == shops[34:]), price, sold

    def usual(frame):
        starts, price, sold = map(np.array, arrays(frame))  # torch warns if they are read-only.

        def window(i):
            start, now = starts[i], starts[i] + 28
            return price[start:now], sold[start:now], sold[now : now + 7]

        return DataLoader(Rows(len(starts), window), 256, shuffle=True)

    def by_hand(frame):
        starts, price, sold = arrays(frame)
        starts = rng.permutation(starts)
        price, sold = (np.lib.stride_tricks.sliding_window_view(a, 35) for a in (price, sold))
        for own in np.split(starts, range(256, len(starts), 256)):
            yield [torch.from_numpy(a) for a in (price[own, :28], sold[own, :28], sold[own, 28:])]

    def same_totals(*epochs):
        totals = [sum(float(part.double().sum()) for b in each for part in b) for each in epochs]
        np.testing.assert_allclose(*totals)

    by_time = frame.iloc[np.arange(count * days).reshape(count, days).T.ravel()].copy()
    for key, own in ("series", frame), ("time", by_time):
        yield Case(
            f"windows over {count:,} series, batch 256: sorted by {key}",
            lambda own=own: epoch(own, groups="shop"),
            {
                "DataLoader": lambda own=own: usual(own),
                "NumPy by hand": lambda own=own: by_hand(own),
                one: lambda: deque(epoch(frame), 0),
            },
            {one: 1 / 1.5},
            same_totals,
            unchecked=(one,),
        )


def cases():
    yield from packing(200_000, 2048, True)
    yield from packing(1000, 512, {})
    yield from series()
    if DATA.is_dir():
        with tempfile.TemporaryDirectory() as folder:
            yield from tokenising(folder)
