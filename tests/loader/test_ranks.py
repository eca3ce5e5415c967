"""Real torchrun processes, over gloo on loopback."""

import json
import os
import socket
import subprocess
import sys
from itertools import chain, product
from pathlib import Path

import pytest
import torch.distributed as dist

from tests.scripts import frameworks
from toys.core.cursor import Cursor
from toys.loader.ranks import Agreement


def launch(script, ranks, folder, *options, **variables):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", *options]
    command += [Path(__file__).parents[1] / "scripts" / script, folder]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def torchrun(script, ranks, folder, *options, **variables):
    done = launch(script, ranks, folder, *options, **variables)
    assert done.returncode == 0, done.stderr[-4000:]
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]
    return {name: [seen[name] for seen in ranks] for name in ranks[0]}


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks(ranks, tmp_path):
    seen = torchrun("ranks.py", ranks, tmp_path)
    assert len(set(seen.pop("weight"))) == 1
    assert seen.pop("refused") == [[True] * 8] * ranks
    for name, by_rank in seen.items():
        for epoch in zip(*by_rank, strict=True):
            assert sorted(chain(*chain(*epoch))) == list(range(23)), name
            assert all(chain(*epoch))
            assert (len(set(map(len, epoch))) == 1) == (name != "stream")
        assert by_rank[0][:1] != by_rank[0][1:], name
    assert seen.pop("side by side") == [epochs[:1] for epochs in seen["plain"]]
    for name in seen.keys() - {"budget", "all break early", "stream"}:
        assert seen[name] == seen["plain"], name


def test_what_was_noted_before_a_restart_is_not_compared(monkeypatch):
    def start(epoch, attempt):
        monkeypatch.setenv("TORCHELASTIC_RESTART_COUNT", attempt)
        monkeypatch.setattr(Agreement, "_noted", {})
        agreement = Agreement.of("loader", Cursor(0, epoch))
        agreement.is_due = True
        agreement.check()

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        start(0, "0"), start(5, "1")
        with pytest.raises(RuntimeError, match="shards overlap"):
            start(6, "1")
    finally:
        dist.destroy_process_group()


def rows_logged(folder, epoch):
    logs = folder.glob(f"rows-{epoch}-*.txt")
    return sorted(int(row) for log in logs for row in log.read_text().split())


def test_a_killed_run_resumes_to_the_bit_and_on_other_ranks(tmp_path):
    whole, restarted, grown = folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        folder.mkdir()
    expected = torchrun("training.py", 2, whole)
    assert torchrun("training.py", 2, restarted, "--max-restarts=3", KILL_AFTER="11") == expected
    assert launch("training.py", 2, grown, KILL_AFTER="3").returncode
    assert len(rows_logged(grown, 0)) == 24
    torchrun("training.py", 3, grown)
    for folder, epoch in product(folders, (0, 1)):
        assert rows_logged(folder, epoch) == list(range(61))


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
