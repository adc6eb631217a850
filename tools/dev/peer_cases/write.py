"""Computes the op table's rows in graph_tests/ops/peer_cases with PyTorch, one JSON line each.

python tools/dev/peer_cases/write.py
"""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import algebra
import images
import networks
from cases import Case

FAMILIES = {**networks.FAMILIES, **images.FAMILIES, **algebra.FAMILIES}


def described(tensor: Tensor) -> dict[str, Any]:
    data = tensor.detach().flatten().tolist()
    if tensor.is_floating_point():
        data = [int(number) if number.is_integer() else float(f"{number:.13g}") for number in data]
    return {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.shape), "data": data}


def line(case: Case) -> str:
    outputs = [case.outputs] if isinstance(case.outputs, Tensor) else case.outputs
    record = {
        "op": case.op,
        "attrs": case.attributes,
        "order": case.order,
        "inputs": [described(tensor) for tensor in case.inputs],
        "outputs": [described(tensor) for tensor in outputs],
    }
    return json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n"


def main() -> None:
    torch.set_default_dtype(torch.float64)
    folder = Path(__file__).resolve().parents[3] / "graph_tests" / "ops" / "peer_cases"
    folder.mkdir(exist_ok=True)
    for family, cases in FAMILIES.items():
        torch.manual_seed(0)
        (folder / f"{family}.jsonl").write_text("".join(line(case) for case in cases()))


if __name__ == "__main__":
    main()
