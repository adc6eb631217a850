"""Prints a Markdown table of inference at batch 1, large matmuls and training's peak memory, in dodiff and PyTorch.

limits.py BUILD DUMP

BUILD holds dodiff_limits and dodiff_bench, and DUMP is where `run_peers dump` wrote the workloads.
"""

import json
import re
import subprocess
import sys
import timeit
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

import torch

from on_torch import LOSSES, stepper

ROUNDS = 3


def least_seconds(work: Callable[[], object], repeats: int, rounds: int) -> float:
    return min(timeit.repeat(work, number=repeats, repeat=rounds)) / repeats


def our_figures(build: Path) -> dict[str, float]:
    lines = subprocess.check_output([build / "dodiff_limits", "inference", "matmul", "--rounds", "2"], text=True)
    return {figure["measure"]: figure["value"] for figure in map(json.loads, lines.splitlines())}


def product_gflops(size: int) -> float:
    """The faster of the BLAS and oneDNN, which gets its operands in its own layout."""
    a, b, result = torch.rand(3, size, size)
    rows, weights = a.to_mkldnn(), b.to_mkldnn()
    ways = [lambda: torch.mm(a, b, out=result), lambda: torch._C._nn.mkldnn_linear(rows, weights)]
    return 2e-9 * size**3 / min(least_seconds(way, 1, 4) for way in ways)


@torch.inference_mode()
def torch_figures() -> dict[str, float]:
    nn = torch.nn
    network = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4))
    sample = torch.rand(1, 16)
    products = {f"matmul.gflops_at_{size}": product_gflops(size) for size in (1024, 2048)}
    return {"inference.us": 1e6 * least_seconds(lambda: network(sample), 100, 20), **products}


def our_peak_bytes(build: Path, dump: str, workload: str) -> int:
    command = [str(build / "dodiff_bench"), dump, workload, "--plan", "--seconds", "0"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return int(re.findall(r"peak memory: (\d+) bytes", report)[0])


def torch_peak_bytes(workload: str) -> int:
    """The most that a steady step holds at once. As for dodiff, parameters, moments and the batch do not count."""
    step = stepper(workload, compiled=False)
    step()
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        step()
    changes = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns())))


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    build, dump = Path(sys.argv[1]), sys.argv[2]
    # The two take turns, so that both meet the machine's quiet moments.
    rounds = [(our_figures(build), torch_figures()) for _ in range(ROUNDS)]
    print("| Measure | dodiff | PyTorch |\n|---|--:|--:|")
    for name in rounds[0][0]:
        best = max if "gflops" in name else min
        ours, theirs = (best(figures[side][name] for figures in rounds) for side in range(2))
        print(f"| {name} | {ours:.1f} | {theirs:.1f} |", flush=True)
    for workload in LOSSES:
        ours, theirs = our_peak_bytes(build, dump, workload), torch_peak_bytes(workload)
        print(f"| {workload}.peak_kib | {ours / 1024:.0f} | {theirs / 1024:.0f} |", flush=True)


if __name__ == "__main__":
    main()
