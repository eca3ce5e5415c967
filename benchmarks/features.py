"""Files, packing and windows as toys reads them and as people do by hand, at any size."""

import io
import mmap
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import simplejpeg
from numpy.lib.stride_tricks import sliding_window_view
from torch import from_numpy
from torchvision.transforms.functional import pil_to_tensor

import toys
from benchmarks.peers import Batches, Rows, as_tensors
from tests.photos import scene

RNG = np.random.default_rng(3)
SHARDS = 4


@dataclass
class Feature:
    """Each function starts from the files or the raw data, so that opening is timed too."""

    view: Callable[[], Any]
    stream: Callable[[], Any]
    """The same rows, in the same order."""
    rows: Callable[[], Rows]
    """The Dataset class that people write."""
    batches: Callable[[], Batches]
    """An expert's, which reads a batch at once."""
    size: int
    collate_fn: Any = None
    """For toys."""


def shards(length):
    return [range(a, b) for a, b in pairwise(np.linspace(0, length, SHARDS + 1, dtype=int))]


def in_shards(ds):
    return toys.stream(shards(len(ds)), lambda rows: ds[rows.start : rows.stop])


def images(folder, count):
    @cache
    def jpeg(seed):
        scene(160, 120, seed).save(content := io.BytesIO(), "JPEG", quality=90)
        return content.getvalue()

    Path(folder, "photos").mkdir()
    for k in range(count):
        Path(folder, "photos", f"{k:07}.jpg").write_bytes(jpeg(k % 8))

    def listed():
        return sorted(map(str, Path(folder, "photos").iterdir()))

    def rows():
        paths = listed()
        return Rows(count, lambda i: (pil_to_tensor(PIL.Image.open(paths[i]).convert("RGB")),))

    def batches():
        paths = listed()

        def read(index):
            pixels = np.empty((len(index), 120, 160, 3), np.uint8)
            for place, i in zip(pixels, index, strict=True):
                simplejpeg.decode_jpeg(Path(paths[i]).read_bytes(), buffer=place)
            return [from_numpy(pixels).permute(0, 3, 1, 2)]

        return Batches(count, read)

    view = partial(toys.images, folder, "photos/*")
    return Feature(view, lambda: in_shards(view()), rows, batches, 32)


def packed_tokens(ids, positions, index):
    """A language model's batch, from matrices of packed rows."""
    ids, positions = ids.take(index, 0), positions.take(index, 0)
    labels = ids.copy()
    labels[positions == 0] = -100
    return {
        "input_ids": from_numpy(ids),
        "position_ids": from_numpy(positions),
        "labels": from_numpy(labels),
        "use_cache": False,
    }


def pack(folder, count, width=256):
    """The last document fills the last row, so that no peer has to pad."""
    lengths = RNG.integers(10, 200, count)
    lengths[-1] += -lengths.sum() % width
    documents = np.split(RNG.integers(0, 50_000, lengths.sum()), lengths.cumsum()[:-1])
    ds = toys.columns(input_ids=documents)

    def matrices():
        ids = np.concatenate(documents).reshape(-1, width)
        steps = np.arange(ids.size)
        positions = (steps - (lengths.cumsum() - lengths).repeat(lengths)).reshape(-1, width)
        return ids, np.minimum(positions, steps[:width])

    def rows():
        ids, positions = map(from_numpy, matrices())

        def row(i):
            labels = ids[i].masked_fill(positions[i] == 0, -100)
            return {"input_ids": ids[i], "position_ids": positions[i], "labels": labels}

        return Rows(len(ids), row)

    def batches():
        ids, positions = matrices()
        return Batches(len(ids), partial(packed_tokens, ids, positions))

    return Feature(
        lambda: toys.pack(ds, width, cut=True),
        lambda: toys.pack(in_shards(ds), width, cut=True),
        rows,
        batches,
        8,
        toys.collate.Tokens(0),
    )


def flat_map(folder, count):
    texts = ["Some words to split. " * n for n in RNG.integers(1, 10, count).tolist()]
    stars = RNG.integers(1, 6, count)
    ds = toys.columns(texts, stars)

    def sentences(text):
        return text.split(". ")[:-1]

    def rows():
        pairs = zip(texts, stars.tolist(), strict=True)
        pieces = [(sentence, label) for text, label in pairs for sentence in sentences(text)]
        return Rows(len(pieces), pieces.__getitem__)

    def batches():
        lists = list(map(sentences, texts))
        pieces = np.fromiter(chain.from_iterable(lists), object)
        labels = stars.repeat(list(map(len, lists)))
        return Batches(len(pieces), lambda i: [pieces.take(i).tolist(), from_numpy(labels.take(i))])

    return Feature(
        lambda: toys.flat_map(ds, sentences, column=0),
        lambda: toys.flat_map(in_shards(ds), sentences, column=0),
        rows,
        batches,
        256,
    )


def windows(folder, count, length=50, size=12):
    shops, sold = np.arange(count) // length, RNG.random((count, 3), np.float32)

    def view(rows=slice(None)):
        return toys.windows(toys.columns(sold[rows]), size, groups=shops[rows])

    def stream():
        ends = [slice(each.start * length, each.stop * length) for each in shards(count // length)]
        return toys.stream(ends, view)

    def whole_windows():
        return np.flatnonzero(shops[: 1 - size] == shops[size - 1 :])

    def rows():
        starts = whole_windows().tolist()
        return Rows(len(starts), lambda i: (sold[starts[i] : starts[i] + size],))

    def batches():
        starts, every = whole_windows(), sliding_window_view(sold, size, 0).swapaxes(1, 2)
        return Batches(len(starts), lambda index: [from_numpy(every[starts.take(index)])])

    return Feature(view, stream, rows, batches, 256)


def parquet(folder, count):
    paths = [f"{folder}/{k}.parquet" for k in range(SHARDS)]
    for path, own in zip(paths, shards(count), strict=True):
        table = pa.table({f"x{j}": RNG.random(len(own), np.float32) for j in range(6)})
        pq.write_table(table, path, row_group_size=10_000)

    def rows():
        values = pq.read_table(paths).to_pandas().to_numpy()
        return Rows(count, lambda i: tuple(values[i]))

    def batches():
        table = pa.concat_tables(pq.ParquetFile(path).read() for path in paths)
        columns = [column.to_numpy() for column in table.columns]
        return Batches(count, lambda index: as_tensors(each.take(index) for each in columns))

    stream = partial(toys.stream, paths, toys.parquet)
    return Feature(partial(toys.parquet, paths), stream, rows, batches, 256)


def tar(folder, count):
    paths = [f"{folder}/{k}.tar" for k in range(SHARDS)]
    for path, own in zip(paths, shards(count), strict=True):
        with tarfile.open(path, "w") as archive:
            for k in own:
                member = tarfile.TarInfo(f"{k:07}.bin")
                member.size = 1000 + k % 2000
                archive.addfile(member, io.BytesIO(RNG.bytes(member.size)))

    @cache  # toys also keeps its index from one run to the next.
    def members():
        found = []
        for k, path in enumerate(paths):
            with tarfile.open(path) as archive:
                found += [(m.name[:-4], k, m.offset_data, m.size) for m in archive]
        return found

    def rows():
        listed = members()

        def row(i):
            key, k, start, size = listed[i]
            with open(paths[k], "rb") as file:
                file.seek(start)
                return key, file.read(size)

        return Rows(count, row)

    def batches():
        listed, maps = members(), []
        for path in paths:
            with open(path, "rb") as file:
                maps.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

        def read(index):
            own = [listed[i] for i in index.tolist()]
            return [[m[0] for m in own], [maps[k][at : at + size] for _, k, at, size in own]]

        return Batches(count, read)

    stream = partial(toys.stream, paths, toys.tar)
    return Feature(partial(toys.tar, paths), stream, rows, batches, 64)


def store(folder, count):
    """The peers map the same values, and check nothing."""
    columns = RNG.random((count, 400), np.float32), RNG.integers(0, 10, count)
    toys.save(toys.columns(*columns), f"{folder}/store")
    for k, column in enumerate(columns):
        np.save(f"{folder}/{k}.npy", column)

    def mapped():
        return [np.asarray(np.load(f"{folder}/{k}.npy", mmap_mode="r+")) for k in range(2)]

    def rows():
        X, y = mapped()
        return Rows(count, lambda i: (X[i], y[i]))

    def batches():
        arrays = mapped()
        return Batches(count, lambda index: as_tensors(each.take(index, 0) for each in arrays))

    view = partial(toys.load, f"{folder}/store")
    return Feature(view, lambda: in_shards(view()), rows, batches, 128)


FEATURES = {
    "images": images,
    "pack and Tokens": pack,
    "flat_map": flat_map,
    "windows with groups": windows,
    "parquet": parquet,
    "tar": tar,
    "a checked store": store,
}
