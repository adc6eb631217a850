"""Train low-rank adapters on a Llama-like model with random weights, in dodiff and in PyTorch. Results are JSON lines.

    adapters_beside_torch.py all FOLDER PROGRAM             everything below, for both formats
    adapters_beside_torch.py export FOLDER [LAYERS WIDTH]   model.onnx, the first adapters and a batch; 141M by default
    adapters_beside_torch.py narrow FOLDER PROGRAM FORMAT   base.json and base.safetensors, in bfloat16 or int4
    adapters_beside_torch.py dodiff FOLDER PROGRAM          trains, merges, and writes tuned.onnx
    adapters_beside_torch.py torch FOLDER wide|narrow       trains from the same base and adapters
    adapters_beside_torch.py check FOLDER                   compares the losses, and runs tuned.onnx in ONNX Runtime

PROGRAM is build/dodiff_adapter_bench. Both sides compute in float32. PyTorch either widens the base once, which is its
fastest way, or widens each matrix whenever it is used, which takes the least memory.
"""

import ctypes
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, HEAD_SIZE, BATCH, LENGTH, STEPS = 32_000, 64, 4, 128, 4
RANK, ALPHA = 8, 16


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width) + 0.5)

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        linear = partial(nn.Linear, bias=False)
        self.attention_norm, self.mlp_norm = Norm(width), Norm(width)
        self.q_proj, self.o_proj = linear(width, width), linear(width, width)
        self.k_proj, self.v_proj = linear(width, width), linear(width, width)
        hidden = width * 8 // 3 // 32 * 32
        self.gate_proj, self.up_proj, self.down_proj = (
            linear(width, hidden),
            linear(width, hidden),
            linear(hidden, width),
        )

    def forward(self, h: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def heads(x: Tensor) -> Tensor:
            return x.view(x.shape[0], LENGTH, -1, HEAD_SIZE).transpose(1, 2)

        def rotated(x: Tensor) -> Tensor:
            return x * cos + torch.cat((-x[..., HEAD_SIZE // 2 :], x[..., : HEAD_SIZE // 2]), -1) * sin

        x = self.attention_norm(h)
        query, key, value = rotated(heads(self.q_proj(x))), rotated(heads(self.k_proj(x))), heads(self.v_proj(x))
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        h = h + self.o_proj(mixed.transpose(1, 2).flatten(2))
        x = self.mlp_norm(h)
        return h + self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))


class Llama(nn.Module):
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(VOCABULARY, width)
        self.layers = nn.ModuleList(Block(width) for _ in range(layers))
        self.norm = Norm(width)
        self.lm_head = nn.Linear(width, VOCABULARY, bias=False)
        rates = 1e4 ** -(torch.arange(0, HEAD_SIZE, 2, device="cpu") / HEAD_SIZE)
        angles = torch.outer(torch.arange(LENGTH, device="cpu"), rates).repeat(1, 2)
        self.cos, self.sin = angles.cos(), angles.sin()

    def forward(self, tokens: Tensor) -> Tensor:
        h = self.embed_tokens(tokens)
        for layer in self.layers:
            h = layer(h, self.cos, self.sin)
        return self.lm_head(self.norm(h))


def export(folder: Path, layers: str = "13", width: str = "768") -> None:
    torch.manual_seed(0)
    model = Llama(int(layers), int(width))
    text = torch.randint(VOCABULARY, (BATCH, LENGTH + 1))
    data = {"tokens": text[:, :-1].contiguous(), "next": text[:, 1:].contiguous(), "steps": torch.tensor(STEPS)}
    adapters = {}
    for name, module in model.named_modules():
        if name.endswith("_proj"):
            adapters[f"{name}.lora_A.weight"] = nn.Linear(module.in_features, RANK).weight.detach()
            adapters[f"{name}.lora_B.weight"] = torch.zeros(module.out_features, RANK)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(data | {"size": torch.tensor([int(layers), int(width)])}, folder / "data.safetensors")
    save_file(adapters, folder / "adapters.safetensors")
    names: dict[str, Any] = {"input_names": ["input_ids"], "output_names": ["logits"]}
    axes = {"input_ids": {0: "batch"}, "logits": {0: "batch"}}
    with torch.no_grad():
        torch.onnx.export(model, (text[:1, 1:],), folder / "model.onnx", dynamic_axes=axes, dynamo=False, **names)


def decoded(codes: Tensor, scales: Tensor, rows: Any = slice(None)) -> Tensor:
    levels = torch.stack((codes[rows] & 15, codes[rows] >> 4), -1).flatten(-2).float()
    return levels.sub_(8).mul_(scales[rows].unsqueeze(-1)).flatten(-2)


class Base:
    """The weights that dodiff has narrowed. The file is mapped only while a tensor is read, to save memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names = set(safe_open(path, "pt").keys())

    def tensor(self, name: str) -> Tensor:
        return safe_open(self.path, "pt").get_tensor(name).clone()

    def matrix(self, module: str, is_linear: bool) -> Callable[..., Tensor]:
        """Returns a function that widens the module's weight, or some of its rows."""
        if f"{module}.weight/codes" in self.names:
            return partial(decoded, self.tensor(f"{module}.weight/codes"), self.tensor(f"{module}.weight/scales"))
        stored = self.tensor(f"{module}.weight/narrow")
        weight = stored.T.contiguous() if is_linear else stored
        return lambda rows=slice(None): weight[rows].float()


class NarrowProduct(torch.autograd.Function):
    """Keeps no widened matrix for the backward pass."""

    @staticmethod
    def forward(context: Any, x: Tensor, widen: Callable[[], Tensor]) -> Tensor:
        context.widen = widen
        return functional.linear(x, widen())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient @ context.widen(), None


class Frozen(nn.Module):
    """A frozen linear layer, with an adapter if `down` and `up` are given."""

    def __init__(self, widen: Callable[[], Tensor], is_wide: bool, down: Tensor | None, up: Tensor | None) -> None:
        super().__init__()
        self.widen = widen
        self.weight = widen() if is_wide else None
        self.down = None if down is None else nn.Parameter(down)
        self.up = None if up is None else nn.Parameter(up)

    def forward(self, x: Tensor) -> Tensor:
        y = NarrowProduct.apply(x, self.widen) if self.weight is None else functional.linear(x, self.weight)
        if self.down is None:
            return y
        return y + functional.linear(functional.linear(x, self.down) * (ALPHA / RANK), self.up)


def record(folder: Path, engine: str, result: dict[str, Any]) -> None:
    result = {"engine": engine, "step_ms": statistics.median(result["ms"][1:]), **result}
    (folder / f"{engine}.json").write_text(json.dumps(result))
    print(json.dumps(result), flush=True)


def on_torch(folder: Path, way: str) -> None:
    if way == "wide":
        # glibc then keeps freed memory, so that PyTorch is not timed on page faults.
        trim_threshold, most_mappings = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)
    data, adapters = load_file(folder / "data.safetensors"), load_file(folder / "adapters.safetensors")
    base = Base(folder / "base.safetensors")
    with torch.device("meta"):
        model = Llama(*data["size"].tolist())
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear):
            down, up = adapters.get(f"{name}.lora_A.weight"), adapters.get(f"{name}.lora_B.weight")
            model.set_submodule(name, Frozen(base.matrix(name, True), way == "wide", down, up))
    del model.embed_tokens
    model.embed_tokens = base.matrix("embed_tokens", False)
    model.load_state_dict(
        {name: base.tensor(name) for name in base.names if name.endswith("norm.weight")}, False, assign=True
    )
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(not name.endswith("norm.weight"))
    adam = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], lr=1e-3, fused=True)
    torch.set_flush_denormal(True)

    def loss() -> Tensor:
        return functional.cross_entropy(model(data["tokens"]).flatten(0, 1), data["next"].flatten())

    losses, milliseconds = [], []
    for _ in range(data["steps"]):
        start = time.perf_counter()
        adam.zero_grad()
        value = loss()
        value.backward()
        adam.step()
        losses.append(value.item())
        milliseconds.append(1e3 * (time.perf_counter() - start))
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    with torch.no_grad():
        record(folder, f"torch_{way}", {"losses": losses, "ms": milliseconds, "peak_mb": peak, "last": loss().item()})


def narrow(folder: Path, program: str, kind: str) -> None:
    for earlier in folder.glob("torch_*.json"):
        earlier.unlink()
    subprocess.run([program, folder, "--narrow", kind], check=True)


def on_dodiff(folder: Path, program: str) -> None:
    record(folder, "dodiff", json.loads(subprocess.check_output([program, folder])))


def check(folder: Path) -> None:
    import onnxruntime

    data = load_file(folder / "data.safetensors")
    logits = onnxruntime.InferenceSession(folder / "tuned.onnx").run(None, {"input_ids": data["tokens"].numpy()})[0]
    exported = functional.cross_entropy(torch.from_numpy(logits).flatten(0, 1), data["next"].flatten()).item()
    ours = json.loads((folder / "dodiff.json").read_text())
    for path in sorted(folder.glob("torch_*.json")):
        theirs = json.loads(path.read_text())
        pairs = zip([*ours["losses"], exported], [*theirs["losses"], theirs["last"]], strict=True)
        error = max(abs(a - b) / b for a, b in pairs)
        ratios = {"speed_up": theirs["step_ms"] / ours["step_ms"], "memory_share": ours["peak_mb"] / theirs["peak_mb"]}
        print(json.dumps({"beside": theirs["engine"], "onnxruntime_loss": exported, "loss_error": error, **ratios}))
        if not error < 1e-4:
            sys.exit("the losses differ")


def everything(folder: Path, program: str) -> None:
    """Runs each part in a process of its own, so that each has its own peak."""
    parts = [["export"]]
    for kind in ("bfloat16", "int4"):
        parts += [["narrow", program, kind], ["dodiff", program], ["torch", "wide"], ["torch", "narrow"], ["check"]]
    for command, *arguments in parts:
        subprocess.run([sys.executable, __file__, command, folder, *arguments], check=True)


COMMANDS: dict[str, Callable[..., None]] = {
    "all": everything,
    "export": export,
    "narrow": narrow,
    "dodiff": on_dodiff,
    "torch": on_torch,
    "check": check,
}

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    COMMANDS[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
