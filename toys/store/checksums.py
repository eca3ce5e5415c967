"""Telling whether the bytes of a store are those that were written."""

import json
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

BLOCK_BYTES = 2**16
HEADER_BYTES = 512
"""Room for any shape, which is only known once the last row is written."""
SUMS, SUM = "sums", np.dtype("<u8")


class Damage(ValueError):
    """Bytes that are not the ones that were written."""


def damage(store: Any, problem: Any) -> Damage:
    return Damage(f"the store {store} is damaged: {problem}. Copy or save it again.")


def header(dtype: str, shape: Any) -> bytes:
    """That of a ``.npy`` file."""
    text = repr({"descr": dtype, "fortran_order": False, "shape": tuple(shape)})
    start = np.lib.format.magic(1, 0) + (HEADER_BYTES - 10).to_bytes(2, "little")
    return (start + text.encode()).ljust(HEADER_BYTES - 1) + b"\n"


def of_manifest(manifest: dict[str, Any]) -> str:
    fields = {name: value for name, value in manifest.items() if name != "checksum"}
    return xxh3_64_hexdigest(json.dumps(fields, separators=(",", ":"), default=repr).encode())


def of_blocks(content: memoryview, blocks: list[int]) -> list[int]:
    return [xxh3_64_intdigest(content[k * BLOCK_BYTES : (k + 1) * BLOCK_BYTES]) for k in blocks]


def count_blocks(size: int) -> int:
    return -(-size // BLOCK_BYTES)


class Summing:
    """Works out the checksums of bytes that come in pieces."""

    def __init__(self) -> None:
        self.sums: list[bytes] = []
        self.rest = b""

    def add(self, data: memoryview) -> None:
        if self.rest:
            missing = BLOCK_BYTES - len(self.rest)
            self.rest, data = self.rest + data[:missing], data[missing:]
            if len(self.rest) < BLOCK_BYTES:
                return
            self._sum(memoryview(self.rest))
        whole = len(data) - len(data) % BLOCK_BYTES
        self._sum(data[:whole])
        self.rest = bytes(data[whole:])

    def _sum(self, data: memoryview) -> None:
        blocks = list(range(count_blocks(len(data))))
        self.sums.append(np.array(of_blocks(data, blocks), SUM).tobytes())

    def finish(self) -> bytes:
        self._sum(memoryview(self.rest))
        return b"".join(self.sums)
