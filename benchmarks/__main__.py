"""Run the benchmarks, and print how many times faster toys is than each peer."""

import argparse
import importlib
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import torch

from benchmarks.harness import Result, measure
from benchmarks.report import GPU_SUITE, SUITES, save


def run(suite: str, text: str, rounds: int) -> list[Result]:
    start, results = time.perf_counter(), []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TOYS_CACHE"] = cache  # Or the indexes of temporary files would pile up at home.
        for case in importlib.import_module(f"benchmarks.suites.{suite}").cases():
            if text in case.name:
                results.append(measure(case, rounds))
                print(results[-1], flush=True)
    print(f"The suite {suite} took {time.perf_counter() - start:.0f} s.\n", flush=True)
    return results


def main() -> None:
    # Unlike is_available(), this leaves the forks below able to use CUDA.
    suites = [*SUITES, GPU_SUITE] if torch.cuda.device_count() else list(SUITES)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"some of {suites}")
    parser.add_argument("-k", default="", metavar="TEXT", help="only cases with this in their name")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--save", action="store_true", help="rewrite the manual's table and chart")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"this machine has no suite {unknown.pop()!r}. Choose from {suites}.")
    if options.save and (options.suites not in ([], [GPU_SUITE]) or options.k):
        parser.error(f"--save needs a run of everything, or of {GPU_SUITE} alone.")
    # toys.cache forks its workers whatever Python's default is, so every peer gets to fork too.
    multiprocessing.set_start_method("fork")
    results = {}
    for suite in options.suites or suites:
        with ProcessPoolExecutor(1) as fresh:  # No suite inherits another's memory or threads.
            results[suite] = fresh.submit(run, suite, options.k, options.rounds).result()
    if options.save:
        save(results)


if __name__ == "__main__":
    main()
