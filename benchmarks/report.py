"""The table and the chart that the manual shows."""

import os
import platform
from datetime import date
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import Comparison, Result

SUITES = {
    "training": "Whole training runs",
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


def span(numbers: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(rounded, (min(numbers), max(numbers)))))


def cell(comparisons: list[Comparison]) -> str:
    """The ratio, target and name of a peer, over all the variants of a job."""
    if not comparisons:
        return ""
    ratio = f"{span([each.ratio for each in comparisons])}x"
    if any(each.missed for each in comparisons):
        ratio = f"**{ratio}**"
    if targets := [each.target for each in comparisons if each.target not in (None, 1)]:
        ratio += f" ({span(targets)})"
    return f"{ratio} {', or '.join(dict.fromkeys(each.peer for each in comparisons))}"


def lowest(result: Result) -> float:
    return min(each.ratio for each in result.rivals or result.comparisons)


def row(job: str, variants: list[Result]) -> list[str]:
    # A peer that is neither the usual nor the fastest is only published if it has beaten toys or
    # its target.
    others: dict[str, list[Comparison]] = {}
    for result in variants:
        for each in result.comparisons:
            if each not in (result.usual, result.expert) and (each.missed or not each.is_rival):
                others.setdefault(each.peer, []).append(each)
    notes = [*map(cell, others.values()), *(each.remark for each in variants if each.remark)]
    if len(variants) > 1:
        worst = min(variants, key=lowest).name.partition(": ")[2]
        notes.append(f"lowest of {len(variants)}: {worst}")
    return [
        job if len(variants) > 1 else variants[0].name,
        f"{span([each.cost for each in variants])} {variants[0].unit}",
        cell([each.usual for each in variants if each.usual]),
        cell([each.expert for each in variants if each.expert]),
        "; ".join(notes),
    ]


def table(title: str, results: list[Result]) -> str:
    jobs: dict[str, list[Result]] = {}
    for result in results:
        jobs.setdefault(result.name.partition(": ")[0], []).append(result)
    rows = [["Job", "toys", "Usual peer", "Expert peer", "Notes"]]
    rows += [row(job, variants) for job, variants in jobs.items()]
    lines = [title, "~" * len(title), "", ".. list-table::", "   :widths: 28 10 20 20 22"]
    lines += ["   :header-rows: 1", ""]
    for first, *rest in rows:
        lines += [f"   * - {first}", *(f"     - {text}".rstrip() for text in rest)]
    return "\n".join(lines)


def chart(results: dict[str, list[Result]], path: Path) -> None:
    from matplotlib.figure import Figure

    ratios = {}
    for suite, found in results.items():
        if timed := [each for each in found if each.rivals and each.unit == "ms"]:
            ratios[SUITES[suite]] = np.array([(each.usual.ratio, lowest(each)) for each in timed])
    figure = Figure((8, 5), layout="constrained")
    ax = figure.subplots()
    for k, each in enumerate(ratios.values()):
        usual, fastest = each.T
        heights = k + np.linspace(-0.3, 0.3, len(each))
        ax.scatter(usual, heights, 16, facecolors="none", edgecolors="0.6")
        ax.scatter(fastest, heights, 16, np.where(fastest < 1, "tab:red", "tab:blue"), alpha=0.8)
        ax.axhline(k + 0.5, color="0.9", linewidth=0.8)
    ax.axvline(1, color="0.3", linewidth=0.8)
    ax.set_yticks(range(len(ratios)), list(ratios))
    ax.set(xscale="log", ylim=(len(ratios) - 0.5, -0.5))
    ax.set_title("toys beside the usual peer (rings) and the fastest (dots)")
    ax.set_xlabel("the peer's time divided by that of toys; red is a loss")
    ax.xaxis.set_major_formatter("{x:g}x")
    figure.savefig(path, dpi=120)
