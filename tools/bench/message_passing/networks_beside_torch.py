"""Times training steps of graph networks in dodiff and in PyTorch on the same inputs, and prints a Markdown table.

networks_beside_torch.py build/dodiff_message_bench [NETWORK,NODES,EDGES,FEATURES...]
"""

import ctypes
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.nn.functional as functional
from safetensors.torch import load_file

SIZES = ("10000,100000,32", "10000,100000,128", "100000,1000000,64")
CASES = [f"{network},{sizes}" for network in ("mpnn", "gcn", "sage", "gat") for sizes in SIZES]
HEADS = 4


class Network:
    """The mathematics of main.cpp, with the ops that PyTorch runs fastest."""

    def __init__(self, tensors: dict[str, torch.Tensor]) -> None:
        self.x, self.source, self.target = (tensors.pop(name) for name in ("x", "from", "to"))
        self.parameters = {name: value.clone().requires_grad_() for name, value in tensors.items()}

    def dense(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return torch.addmm(self.parameters[f"{name}.b"], x, self.parameters[f"{name}.w"])

    def at_source(self, x: torch.Tensor) -> torch.Tensor:
        return x.index_select(0, self.source)

    def at_target(self, x: torch.Tensor) -> torch.Tensor:
        return x.index_select(0, self.target)

    def total(self, messages: torch.Tensor) -> torch.Tensor:
        return messages.new_zeros(len(self.x), *messages.shape[1:]).index_add_(0, self.target, messages)

    def degrees(self) -> torch.Tensor:
        return torch.bincount(self.target, minlength=len(self.x)).float().clamp(min=1)[:, None]

    def mpnn(self, h: torch.Tensor, name: str) -> torch.Tensor:
        message = self.dense(torch.cat([self.at_source(h), self.at_target(h)], 1), f"{name}.message").relu_()
        affine = self.parameters[f"{name}.scale"], self.parameters[f"{name}.shift"]
        return functional.layer_norm(h + self.dense(self.total(message), f"{name}.update"), h.shape[1:], *affine)

    def gcn(self, h: torch.Tensor, name: str) -> torch.Tensor:
        scale = self.degrees().rsqrt()
        return self.total(self.at_source(self.dense(h, name)) * (self.at_source(scale) * self.at_target(scale))).relu()

    def sage(self, h: torch.Tensor, name: str) -> torch.Tensor:
        return self.dense(torch.cat([h, self.total(self.at_source(h)) / self.degrees()], 1), name).relu()

    def gat(self, h: torch.Tensor, name: str) -> torch.Tensor:
        z = self.dense(h, name)
        sums = self.at_source(self.dense(z, f"{name}.from")) + self.at_target(self.dense(z, f"{name}.to"))
        scores = functional.leaky_relu(sums, 0.2)
        places = self.target[:, None].expand_as(scores)
        largest = torch.full((len(h), HEADS), -torch.inf).scatter_reduce_(0, places, scores.detach(), "amax")
        weights = (scores - self.at_target(largest)).exp()
        shares = weights / self.at_target(self.total(weights))
        heads = self.at_source(z).view(len(shares), HEADS, -1) * shares[:, :, None]
        return functional.elu(self.total(heads.flatten(1)))

    def loss(self, layer: str) -> torch.Tensor:
        h = self.dense(self.x, "in").relu()
        for name in "abc":
            h = getattr(self, layer)(h, name)
        return self.dense(h, "out").square().mean()


def keep_freed_memory() -> None:
    """Tells glibc to keep freed memory, so that PyTorch is not timed on page faults."""
    trim_threshold, most_mappings = -1, -4
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, -1)
    mallopt(most_mappings, 0)


def row(program: str, case: str, file: Path) -> str:
    arguments = case.split(",")
    ours = json.loads(subprocess.check_output([program, *arguments, "--write", file, "--seconds", "0.3"]))
    network = Network(load_file(file))
    adam = torch.optim.Adam(network.parameters.values(), fused=True)
    times = []
    for expected in ours["losses"]:
        start = time.perf_counter()
        adam.zero_grad()
        loss = network.loss(arguments[0])
        loss.backward()
        adam.step()
        times.append(1e3 * (time.perf_counter() - start))
        torch.testing.assert_close(loss.item(), expected, rtol=2e-3, atol=0, msg=lambda text: f"{case}: {text}")
    theirs = statistics.median(times[2:])
    return f"| {' | '.join(arguments)} | {ours['step_ms']:.1f} | {theirs:.1f} | {theirs / ours['step_ms']:.2f} |"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    keep_freed_memory()
    torch.set_flush_denormal(True)
    print("| Network | Nodes | Edges | Features | Step, ms | PyTorch | Speed-up |\n|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(sys.argv[2:] or CASES):
            print(row(sys.argv[1], case, Path(folder) / f"{number}.safetensors"), flush=True)


if __name__ == "__main__":
    main()
