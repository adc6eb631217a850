"""Prints a Markdown table of mlp_tiny's step and of inference at batch 1, in dodiff and in LibTorch called from C++.

on_libtorch.py PROGRAM BUILD DUMP

PROGRAM is on_libtorch.cpp, compiled. BUILD holds dodiff_bench and dodiff_limits, and DUMP is where `run_peers dump`
wrote the workloads. LibTorch gets its better time of one thread and all threads.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from workloads import make

ROUNDS = 3
LABELS = {
    "adam": "`mlp_tiny`, with `torch::optim::Adam`",
    "fused_adam": "`mlp_tiny`, with `at::_fused_adam_`",
    "inference": "Inference at batch 1",
}


def json_lines(command: list[str | Path], given: bytes = b"", **variables: str) -> list[dict[str, Any]]:
    output = subprocess.check_output(command, input=given, env=os.environ | variables)
    return [json.loads(line) for line in output.splitlines()]


def one_round(program: str, build: Path, dump: str) -> dict[str, tuple[float, float]]:
    """Both sides' microseconds: the median for a step and the least for inference, as dodiff's programs report them."""
    params, batch = make("mlp_tiny")
    arrays = b"".join(array.tobytes() for array in [*(value.T for value in params.values()), batch["x"], batch["y"]])
    [step] = json_lines([build / "dodiff_bench", dump, "mlp_tiny", "--seconds", "0.2"])
    [inference] = json_lines([build / "dodiff_limits", "inference", "--rounds", "2"])
    lines = json_lines([program], arrays, OMP_NUM_THREADS="1") + json_lines([program], arrays)
    figures = {}
    for name in LABELS:
        theirs = [line for line in lines if line["measure"] == name]
        if name == "inference":
            figures[name] = (inference["value"], min(line["least_us"] for line in theirs))
            continue
        for line in theirs:
            np.testing.assert_allclose(line["results"], step["losses"], rtol=1e-4, err_msg=f"the losses of {name}")
        figures[name] = (1e3 * step["step_ms"], min(line["median_us"] for line in theirs))
    return figures


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    # The two take turns, so that both meet the machine's quiet moments.
    rounds = [one_round(sys.argv[1], Path(sys.argv[2]), sys.argv[3]) for _ in range(ROUNDS)]
    print("| Measure | dodiff, µs | LibTorch, µs | Times as fast |\n|---|--:|--:|--:|")
    for name, label in LABELS.items():
        ours, theirs = (min(figures[name][side] for figures in rounds) for side in range(2))
        print(f"| {label} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
