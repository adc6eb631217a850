"""Times single ops in dodiff and in PyTorch on the same inputs, and prints a Markdown table.

beside_torch.py build/dodiff_op_bench [CASE...]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as functional


def segment_max(x: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    return torch.full((1024, 64), -torch.inf).scatter_reduce(0, ids[:, None].expand_as(x), x, "amax")


def update(x: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    result = x.clone()
    result[64:192, :512] = values
    return result


MATH_CASES: dict[str, Callable[..., torch.Tensor]] = {
    "einsum_attention": lambda *x: torch.einsum("bqhd,bkhd->bhqk", *x),
    "einsum_bilinear": lambda *x: torch.einsum("bi,oij,bj->bo", *x),
    "tensordot": lambda a, b: torch.tensordot(a, b, ([1, 3], [1, 0])),
    "sort": lambda x: x.sort(stable=True).values,
    "top_k": lambda x: x.topk(10).values,
    "searchsorted": lambda steps, x: torch.searchsorted(steps.cumsum(0) - 0.5, x),
    "gather_nd": lambda x, places: x[places.unbind(1)],
    "scatter": lambda x, ids, rows: x.index_copy(0, ids, rows),
    "scatter_elements": lambda x, ids, values: x.scatter_reduce(1, ids, values, "amax"),
    "scatter_multiply": lambda x, ids, rows: x.index_reduce(0, ids, rows, "prod"),
    "segment_sum": lambda x, ids: torch.zeros(1024, 64).index_add(0, ids, x),
    "segment_max": segment_max,
    "update": update,
    "tile": lambda x: x.tile(2, 4),
    "repeat": lambda x: x.repeat_interleave(4, 1),
    "roll": lambda x: x.roll((3, 3), (2, 3)),
    "pad_reflect": lambda x: functional.pad(x, (2, 2, 2, 2), "reflect"),
    "pad_constant": lambda x: functional.pad(x, (2, 2, 2, 2), value=0.5),
    "norm1": lambda x: x.abs().sum(1),
    "cosine_similarity": functional.cosine_similarity,
    "standardize": lambda x: (x - x.mean(1, True)) / x.std(1, correction=0, keepdim=True),
    "count_nonzero": lambda x: x.count_nonzero(1),
    "cumprod": lambda x: x.cumprod(1),
    **{
        name: getattr(torch, name)
        for name in ["lgamma", "digamma", "erfinv", "tan", "asin", "atan", "atan2", "sinh", "asinh", "atanh"]
    },
    "mod": torch.remainder,
    "bitwise_xor": torch.bitwise_xor,
    "left_shift": lambda x: x << 3,
    "integer_division": lambda x: x // 7,
    "random_exponential": lambda x: x + torch.empty_like(x).exponential_(),
    "random_truncated_normal": lambda x: x + torch.nn.init.trunc_normal_(torch.empty_like(x)),
    "random_binomial": lambda x: x + torch.binomial(torch.full_like(x, 20), torch.full_like(x, 0.3)),
    "random_categorical": lambda x: torch.multinomial(x.softmax(1), 16, replacement=True),
}
CASES = {**MATH_CASES}


def milliseconds(step: Callable[[], object]) -> float:
    """The median of at least 9 calls, which take at least 50 ms."""
    times: list[float] = []
    while len(times) < 9 or sum(times) < 0.05:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def row(ours: dict[str, Any], folder: Path) -> str:
    name = ours["name"]
    function = CASES[name]
    inputs = [torch.from_numpy(np.load(folder / f"{name}.input{i}.npy")) for i in range(ours["inputs"])]
    result = function(*inputs)
    if not name.startswith("random_"):
        expected = torch.from_numpy(np.load(folder / f"{name}.result.npy"))
        torch.testing.assert_close(result, expected, rtol=1e-3, atol=1e-3, msg=lambda text: f"{name}: {text}")
    cells = [ours["forward_ms"], milliseconds(lambda: function(*inputs))]
    if "both_ms" in ours:
        reals = [x.requires_grad_() for x in inputs if x.is_floating_point()]
        cotangent = torch.rand_like(result)
        cells += [ours["both_ms"], milliseconds(lambda: torch.autograd.grad(function(*inputs), reals, cotangent))]
    return f"| {name} | " + " | ".join([f"{cell:.3f}" for cell in cells] + [""] * (4 - len(cells))) + " |"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        lines = subprocess.check_output([sys.argv[1], folder, *(sys.argv[2:] or CASES)], text=True).splitlines()
        print("| Case | Forward, ms | PyTorch | With gradients, ms | PyTorch |\n|---|--:|--:|--:|--:|")
        for line in lines:
            print(row(json.loads(line), Path(folder)), flush=True)


if __name__ == "__main__":
    main()
