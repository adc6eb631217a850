"""Train models that PyTorch exported to ONNX, beside PyTorch itself.

    exported.py export FOLDER [MODEL...]            FOLDER/<model>/model.onnx, its inputs and PyTorch's gradients
    exported.py check FOLDER DODIFF [MODEL...]      the worst gradient error of each model
    exported.py time FOLDER DODIFF [MODEL...]       an Adam step of each, on PyTorch and on the command DODIFF

Each model takes a batch "x" and its classes "y", and gives "loss". Batch norms keep their statistics, as in
fine-tuning.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from peers import measure

CLASSES = 10


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Excite(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


class MeanOverTime(nn.Module):
    def forward(self, x: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        return (x[0] if isinstance(x, tuple) else x).mean(1)


def conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


def head(channels: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES)]


def mlp() -> list[nn.Module]:
    return [nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256), nn.LayerNorm(256), nn.ReLU(), nn.Linear(256, CLASSES)]


def mobile() -> list[nn.Module]:
    def block() -> nn.Module:
        gate = Excite(nn.AdaptiveAvgPool2d(1), nn.Conv2d(96, 24, 1), nn.ReLU(), nn.Conv2d(24, 96, 1), nn.Hardsigmoid())
        return Residual(
            *conv(24, 96, 1), nn.ReLU6(), *conv(96, 96, 3, groups=96), nn.Hardswish(), gate, *conv(96, 24, 1)
        )

    return [*conv(3, 24, 3, stride=2), nn.Hardswish(), block(), block(), *head(24)]


def residual() -> list[nn.Module]:
    def block(width: int) -> list[nn.Module]:
        return [Residual(*conv(width, width, 3), nn.ReLU(), *conv(width, width, 3)), nn.ReLU()]

    stem = [*conv(3, 32, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    return [*stem, *block(32), *conv(32, 64, 3, stride=2), nn.ReLU(), *block(64), *head(64)]


def conv3d() -> list[nn.Module]:
    first = [nn.Conv3d(2, 16, 3, padding=1), nn.ReLU(), nn.MaxPool3d(2)]
    second = [nn.Conv3d(16, 32, 3, padding=1), nn.ReLU(), nn.AvgPool3d(2)]
    return [*first, *second, nn.Flatten(), nn.Linear(32 * 4**3, CLASSES)]


def gru() -> list[nn.Module]:
    return [nn.GRU(32, 128, num_layers=2, batch_first=True), MeanOverTime(), nn.Linear(128, CLASSES)]


def transformer() -> list[nn.Module]:
    layers = [nn.TransformerEncoderLayer(128, 4, 512, 0.0, "gelu", batch_first=True) for _ in range(2)]
    return [*layers, MeanOverTime(), nn.Linear(128, CLASSES)]


class Unrolled(nn.Module):
    """An LSTM cell in primitive ops, which the exporter writes out once for each step."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.input, self.recurrent = nn.Linear(inputs, 4 * width), nn.Linear(width, 4 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        hidden = cell = x.new_zeros(x.shape[0], self.recurrent.in_features)
        for step in range(x.shape[1]):
            keep, forget, new, show = (self.input(x[:, step]) + self.recurrent(hidden)).chunk(4, 1)
            cell = forget.sigmoid() * cell + keep.sigmoid() * new.tanh()
            hidden = show.sigmoid() * cell.tanh()
        return hidden


class SelfAttention(nn.Module):
    """Masked attention in primitive ops."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias=False) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = (f(x).view(batch, length, self.heads, -1).transpose(1, 2) for f in (self.query, self.key, self.value))
        scores = q @ k.transpose(2, 3) / (width // self.heads) ** 0.5
        weights = scores.masked_fill(torch.ones(length, length).triu(1) > 0, -1e9).softmax(-1)
        result: Tensor = self.out((weights @ v).transpose(1, 2).reshape(x.shape))
        return result


def odd() -> list[nn.Module]:
    return [nn.Linear(77, 301), nn.SiLU(), nn.Linear(301, 131), nn.Tanh(), nn.Linear(131, CLASSES)]


def dilated() -> list[nn.Module]:
    blocks = [Residual(nn.Conv1d(40, 40, 3, padding=gap, dilation=gap), nn.ELU()) for gap in (1, 2, 4, 8)]
    return [nn.Conv1d(5, 40, 7, padding=3), *blocks, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(40, CLASSES)]


def decoder() -> list[nn.Module]:
    down = [nn.Conv2d(3, 20, 4, 2, 1), nn.LeakyReLU(), nn.Conv2d(20, 44, 4, 2, 1), nn.GroupNorm(4, 44), nn.LeakyReLU()]
    up = [nn.ConvTranspose2d(44, 20, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(20, 3, 4, 2, 1), nn.Tanh()]
    return [*down, *up, *head(3)]


def unrolled() -> list[nn.Module]:
    return [Unrolled(23, 100), nn.Linear(100, CLASSES)]


def attention() -> list[nn.Module]:
    blocks = [Residual(nn.LayerNorm(72), SelfAttention(72, 3)) for _ in range(2)]
    return [*blocks, MeanOverTime(), nn.Linear(72, CLASSES)]


# The layers, the batch's shape and the opset. Before opset 17, layer norm is spelled out; before 20, GELU is.
MODELS: dict[str, tuple[Callable[[], list[nn.Module]], tuple[int, ...], int]] = {
    "mlp": (mlp, (128, 256), 14),
    "mobile": (mobile, (16, 3, 48, 48), 17),
    "residual": (residual, (32, 3, 32, 32), 17),
    "conv3d": (conv3d, (8, 2, 16, 16, 16), 17),
    "gru": (gru, (32, 40, 32), 17),
    "transformer": (transformer, (16, 64, 128), 14),
    "odd": (odd, (97, 77), 17),
    "dilated": (dilated, (13, 5, 250), 17),
    "decoder": (decoder, (18, 3, 36, 36), 17),
    "unrolled": (unrolled, (25, 30, 23), 17),
    "attention": (attention, (11, 50, 72), 14),
}


class Classifier(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.layers(x), y)


def make(name: str) -> tuple[nn.Module, Tensor, Tensor]:
    layers, shape, _ = MODELS[name]
    torch.manual_seed(0)
    return Classifier(layers()).eval(), torch.randn(shape), torch.randint(CLASSES, shape[:1])


def export(name: str, folder: Path) -> None:
    from safetensors.torch import save_file

    model, x, y = make(name)
    folder.mkdir(parents=True, exist_ok=True)
    # Folding would merge and rename the weights, and the gradients are compared by name.
    torch.onnx.export(
        model,
        (x, y),
        folder / "model.onnx",
        input_names=["x", "y"],
        output_names=["loss"],
        opset_version=MODELS[name][2],
        do_constant_folding=False,
        dynamo=False,
    )
    save_file({"x": x, "y": y}, folder / "inputs.safetensors")
    model.double()(x.double(), y).backward()
    gradients = {key: value.grad.contiguous() for key, value in model.named_parameters()}
    save_file(gradients, folder / "gradients.safetensors")


def run(*command: object) -> str:
    return subprocess.run([str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def check(name: str, folder: Path, dodiff: str) -> bool:
    from safetensors.torch import load_file

    expected = load_file(folder / "gradients.safetensors")
    with tempfile.TemporaryDirectory() as scratch:
        graph, results = Path(scratch, "graph.json"), Path(scratch, "results.safetensors")
        run(dodiff, "grad", folder / "model.onnx", "--of", "loss", *(f"--wrt={key}" for key in expected), "-o", graph)
        run(dodiff, "run", graph, "--inputs", folder / "inputs.safetensors", "-o", results)
        ours = load_file(results)
    errors = [float((ours[f"{key}_grad"] - value).abs().max() / value.abs().max()) for key, value in expected.items()]
    print(json.dumps({"model": name, "gradients": len(errors), "worst_relative_error": max(errors)}), flush=True)
    return all(error < 1e-3 for error in errors)


def compare_times(name: str, folder: Path, dodiff: str) -> bool:
    model, x, y = make(name)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    torch.set_flush_denormal(True)

    def step() -> float:
        optimizer.zero_grad()
        loss = model(x, y)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    theirs = measure(step)
    arguments = [folder / "model.onnx", "--inputs", folder / "inputs.safetensors", "--train", "loss", "--json"]
    ours = json.loads(run(dodiff, "bench", *arguments))
    agree = all(abs(a - b) <= 1e-3 * abs(b) for a, b in zip(ours["losses"], theirs["losses"], strict=True))
    times = {"torch_ms": theirs["step_ms"], "dodiff_ms": ours["step_ms"], "ratio": theirs["step_ms"] / ours["step_ms"]}
    print(json.dumps({"model": name, **times, "losses_agree": agree}), flush=True)
    return agree


def main(command: str, folder: str, *rest: str) -> bool:
    if command == "export":
        for name in rest or MODELS:
            export(name, Path(folder, name))
        return True
    action = {"check": check, "time": compare_times}[command]
    verdicts = [action(name, Path(folder, name), rest[0]) for name in rest[1:] or MODELS]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) < 3 else not main(*sys.argv[1:]))
