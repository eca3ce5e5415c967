"""Real torchrun processes, over gloo on loopback."""

import json
import os
import socket
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest

from tests.scripts import frameworks


def torchrun(script, ranks, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command += [Path(__file__).parents[1] / "scripts" / script, folder]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-4000:]
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]
    return {name: [seen[name] for seen in ranks] for name in ranks[0]}


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks(ranks, tmp_path):
    seen = torchrun("ranks.py", ranks, tmp_path)
    assert len(set(seen.pop("weight"))) == 1
    for name, by_rank in seen.items():
        for epoch in zip(*by_rank, strict=True):
            assert sorted(chain(*chain(*epoch))) == list(range(23)), name
            assert all(chain(*epoch))
            assert (len(set(map(len, epoch))) == 1) == (name != "stream")
        assert by_rank[0][:1] != by_rank[0][1:], name
    assert seen["plain"] == seen["workers"] == seen["rank 0 peeks"] == seen["rank 1 peeks"]
    assert seen["all break early"] == [epochs[1:] for epochs in seen["rank 0 takes two"]]
    assert seen["rank 0 chooses"] == [epochs[1:] for epochs in seen["plain"]]


def test_frameworks_shard_once_and_lose_nothing(tmp_path):
    loader = frameworks.make("seed")
    alone = [dict(chain(*map(frameworks.noted, loader))) for _ in range(2)]
    for name, by_rank in torchrun("frameworks.py", 2, tmp_path).items():
        epochs = [list(chain(*chain(*epoch))) for epoch in zip(*by_rank, strict=True)]
        assert len(epochs) == 2 and len(by_rank[0][0]) == len(by_rank[1][0]), name
        assert [i for i, _ in epochs[0]] != [i for i, _ in epochs[1]], name
        for epoch in epochs:
            rows = [i for i, _ in epoch]
            # Accelerate repeats a batch to give the ranks equal steps.
            assert sorted(set(rows) if name == "accelerate budget" else rows) == list(range(24)), (
                name
            )
        if "seed" in name or "shard" in name:
            assert list(map(dict, epochs)) == alone, name
