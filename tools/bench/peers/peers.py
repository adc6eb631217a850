"""Time one peer on the workloads, or write the workloads out for another program to run.

    peers.py torch|torch-compile|jax [WORKLOAD...]    one JSON line a workload
    peers.py dump FOLDER                              FOLDER/<workload>.safetensors

A dump holds the parameters, the batch and PyTorch's results: "expected.losses" (the first
five steps) for a training workload, "expected.output" and "expected.d<input>" for an op.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import workloads

EVERY = [*workloads.TRAINING, *workloads.OPS]


def stepper(peer: str, name: str) -> Callable[[], float]:
    if peer == "jax":
        import on_jax

        return on_jax.stepper(name)
    import torch

    import on_torch

    torch.set_flush_denormal(True)  # a fitted batch must not slow the peer with denormals
    return on_torch.stepper(name, compiled={"torch": False, "torch-compile": True}[peer])


def timed(step: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    return (time.perf_counter() - start) / repeats


def measure(step: Callable[[], float], blocks: int = 15) -> dict[str, Any]:
    """The first five losses, the first step's time, and the median of some blocks of steps."""
    losses: list[float] = []
    first = timed(lambda: losses.append(step()), 1)
    losses += [step() for _ in range(4)]
    repeats = max(1, round(0.06 / timed(step, 3)))
    median = statistics.median(timed(step, repeats) for _ in range(blocks))
    return {"step_ms": 1e3 * median, "first_step_ms": 1e3 * first, "losses": losses}


def dump(folder: Path) -> None:
    from safetensors.numpy import save_file

    import on_torch

    folder.mkdir(parents=True, exist_ok=True)
    for name in EVERY:
        params, batch = workloads.make(name)
        save_file(params | batch | on_torch.expected(name), folder / f"{name}.safetensors")


if __name__ == "__main__":
    command, *rest = sys.argv[1:] or sys.exit(__doc__)
    if command == "dump":
        dump(Path(rest[0]))
    else:
        for name in rest or EVERY:
            try:
                result = measure(stepper(command, name))
            except (RuntimeError, TypeError) as error:  # torch.compile cannot run every workload
                result = {"error": str(error).splitlines()[0]}
            print(json.dumps({"peer": command, "workload": name, **result}), flush=True)
