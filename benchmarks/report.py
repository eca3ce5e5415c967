"""The table and the chart that the manual shows."""

import os
import platform
from datetime import date
from importlib.metadata import version
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import Result

SUITES = {
    "core": "Arrays and foreign rows",
    "algebra": "Composed datasets",
    "sources": "Sources",
    "sequences": "Variable lengths",
    "loading": "Workers and threads",
    "images": "Images",
    "text": "Text and series",
    "streams": "Streams",
    "storage": "Cache and stores",
    "large": "Parquet, tar and buckets",
    "estimators": "Estimators",
    "strategies": "Testing",
    "sweep": "Other sizes and interfaces",
    "growth": "Ten times the size",
}
GPU_SUITE = "cuda"
"""Its results have a file of their own, since most machines cannot measure them again."""
LIBRARIES = "torch numpy scipy scikit-learn pandas polars pyarrow h5py datasets tensordict grain"
LIBRARIES += " spdl skorch accelerate torchvision pillow kornia albumentations"
HERE = Path(__file__).parent


def save(results: dict[str, list[Result]]) -> None:
    if GPU_SUITE in results:
        card = f"one {torch.cuda.get_device_name()} and "
        found = table("On a GPU", results[GPU_SUITE])
        write("results_cuda.rst", "bench-cuda", machine("torch numpy torchvision", card), found)
    if results := {suite: found for suite, found in results.items() if suite in SUITES}:
        tables = [table(SUITES[suite], found) for suite, found in results.items()]
        write("results.rst", "bench", machine(LIBRARIES), *tables)
        chart(results, HERE / "results.png")


def write(name: str, target: str, *sections: str) -> None:
    (HERE / name).write_text("\n\n".join([f".. Written by make {target}.", *sections]) + "\n")


def machine(packages: str, card: str = "") -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    libraries = ", ".join(f"{name} {version(name)}" for name in packages.split())
    return (
        f"Measured on {date.today()} on {card}{os.cpu_count()} cores of "
        f"{next(names, platform.machine())}, under {platform.system()} and Python "
        f"{platform.python_version()}, with {libraries}."
    )


def rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def table(title: str, results: list[Result]) -> str:
    lines = [title, "~" * len(title), "", ".. list-table::", "   :widths: 45 12 43"]
    lines += ["   :header-rows: 1", "", "   * - Job", "     - toys", "     - Peer / toys (target)"]
    for case, group in groupby(results, attrgetter("case")):
        peers = list(group)
        lines += [f"   * - {case}", f"     - {rounded(peers[0].ours)} {peers[0].unit}"]
        for k, result in enumerate(peers):
            ratio = (
                f"**{rounded(result.ratio)}x**" if result.missed else f"{rounded(result.ratio)}x"
            )
            target = "" if result.target in (None, 1) else f" ({rounded(result.target)})"
            lines.append(f"     {' ' if k else '-'} | {ratio}{target} {result.peer}")
    return "\n".join(lines)


def chart(results: dict[str, list[Result]], path: Path) -> None:
    from matplotlib.figure import Figure

    ratios = {}
    for suite, found in results.items():
        rivals = [r for r in found if r.is_rival and r.unit == "ms" and "toys" not in r.peer]
        jobs = groupby(rivals, attrgetter("case"))
        if worst := [min(result.ratio for result in peers) for _, peers in jobs]:
            ratios[SUITES[suite]] = np.array(worst)
    figure = Figure((8, 4.2), layout="constrained")
    ax = figure.subplots()
    for k, each in enumerate(ratios.values()):
        heights = k + np.linspace(-0.25, 0.25, len(each))
        ax.scatter(each, heights, 16, np.where(each < 1, "tab:red", "tab:blue"), alpha=0.8)
        ax.axhline(k + 0.5, color="0.9", linewidth=0.8)
    ax.axvline(1, color="0.3", linewidth=0.8)
    ax.set_yticks(range(len(ratios)), list(ratios))
    ax.set(xscale="log", ylim=(len(ratios) - 0.5, -0.5), title="Each job beside its fastest peer")
    ax.set_xlabel("the peer's time divided by that of toys; red is a loss")
    ax.xaxis.set_major_formatter("{x:g}x")
    figure.savefig(path, dpi=120)
