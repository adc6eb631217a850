"""Time full-size models that PyTorch exported, beside PyTorch and ONNX Runtime. Each result is one JSON line.

    full_size.py export FOLDER [MODEL...]               FOLDER/<model>/train.onnx and infer.onnx, with their inputs
    full_size.py train FOLDER DODIFF [MODEL...]         an Adam step, on PyTorch and on the command DODIFF
    full_size.py bfloat16 FOLDER DODIFF [MODEL...]      the same with PyTorch's autocast and --precision bfloat16
    full_size.py infer FOLDER DODIFF [MODEL...]         one sample, on ONNX Runtime and on DODIFF

PyTorch gets channels-last images and its fused Adam. In training, batch norms use the batch's statistics.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from exported import run
from full_models import MODELS
from peers import measure


class WithLoss(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.model(x), y)


def make(name: str) -> tuple[nn.Module, Tensor, Tensor]:
    kind = MODELS[name]
    torch.manual_seed(0)
    model = kind.build()
    x = torch.randint(kind.vocabulary, kind.batch) if kind.vocabulary else torch.randn(kind.batch)
    with torch.no_grad():
        # Distinct values keep the exporter from merging parameters that start out equal.
        for parameter in model.parameters():
            parameter += 1e-3 * torch.randn_like(parameter)
        rows, classes = model(x).shape
    return model, x, torch.randint(classes, (rows,))


def export(name: str, folder: Path) -> None:
    from safetensors.torch import save_file

    model, x, y = make(name)
    folder.mkdir(parents=True, exist_ok=True)
    write = partial(torch.onnx.export, opset_version=17, do_constant_folding=False, dynamo=False)
    write(model, (x[:1],), folder / "infer.onnx", input_names=["x"], output_names=["scores"])
    save_file({"x": x[:1].clone()}, folder / "infer.safetensors")
    write(
        WithLoss(model),
        (x, y),
        folder / "train.onnx",
        input_names=["x", "y"],
        output_names=["loss"],
        training=torch.onnx.TrainingMode.TRAINING,
    )
    save_file({"x": x, "y": y}, folder / "train.safetensors")


def bench(dodiff: str, folder: Path, task: str, *options: str) -> Any:
    inputs = folder / f"{task}.safetensors"
    return json.loads(run(dodiff, "bench", folder / f"{task}.onnx", "--inputs", inputs, "--json", *options))


def train(name: str, folder: Path, dodiff: str, mixed: bool = False) -> tuple[float, float, bool]:
    model, x, y = make(name)
    if x.dim() == 4:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    with_loss = WithLoss(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    torch.set_flush_denormal(True)

    def step() -> float:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            loss = with_loss(x, y)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    theirs = measure(step, blocks=5)
    ours = bench(dodiff, folder, "train", "--train", "loss", *(["--precision", "bfloat16"] if mixed else []))
    # Adam's first steps follow the signs of tiny gradients, so two engines drift apart after them.
    pairs = zip(ours["losses"][:2], theirs["losses"][:2], strict=True)
    return theirs["step_ms"], ours["step_ms"], all(abs(a - b) <= (5e-2 if mixed else 1e-2) * b for a, b in pairs)


def on_onnxruntime(model: Path, inputs: Any) -> tuple[Any, Any]:
    """The timing and the result. The session ends here, so that its threads do not spin while dodiff is timed."""
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    return measure(lambda: float(len(session.run(None, inputs)))), session.run(None, inputs)[0]


def infer(_name: str, folder: Path, dodiff: str) -> tuple[float, float, bool]:
    from safetensors.numpy import load_file

    theirs, expected = on_onnxruntime(folder / "infer.onnx", load_file(folder / "infer.safetensors"))
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.safetensors")
        run(dodiff, "run", folder / "infer.onnx", "--inputs", folder / "infer.safetensors", "-o", results)
        error = abs(load_file(results)["scores"] - expected).max() / abs(expected).max()
    return theirs["step_ms"], bench(dodiff, folder, "infer")["step_ms"], bool(error < 1e-4)


TASKS: dict[str, Callable[[str, Path, str], tuple[float, float, bool]]] = {
    "train": train,
    "bfloat16": partial(train, mixed=True),
    "infer": infer,
}


def main(command: str, folder: str, *rest: str) -> bool:
    if command == "export":
        for name in rest or MODELS:
            export(name, Path(folder, name))
        return True
    ratios, verdicts = [], []
    for name in rest[1:] or MODELS:
        peer_ms, dodiff_ms, agree = TASKS[command](name, Path(folder, name), rest[0])
        ratios.append(peer_ms / dodiff_ms)
        verdicts.append(agree)
        line = {"model": name, "peer_ms": peer_ms, "dodiff_ms": dodiff_ms, "ratio": ratios[-1], "results_agree": agree}
        print(json.dumps(line), flush=True)
    print(json.dumps({"geometric_mean": statistics.geometric_mean(ratios), "worst": min(ratios)}))
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) < 3 else not main(*sys.argv[1:]))
