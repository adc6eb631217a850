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
    "transpose": lambda x: x.permute(0, 2, 3, 1).contiguous(),
    "concatenate": lambda *x: torch.cat(x, 1),
    "tril": torch.tril,
    "boolean_mask": lambda x: x[x > 0],
    "unique": lambda x: x.unique(return_inverse=True)[1],
    "sum": lambda x: x.sum(0),
    "max": lambda x: x.amax(1),
    "prod": lambda x: x.prod(1),
    "argmax": lambda x: x.argmax(1),
    "variance": lambda x: x.var(1, correction=0),
    "logsumexp": lambda x: x.logsumexp(1),
    "cumsum": lambda x: x.cumsum(1),
    "norm1": lambda x: x.abs().sum(1),
    "cosine_similarity": functional.cosine_similarity,
    "standardize": lambda x: (x - x.mean(1, True)) / x.std(1, correction=0, keepdim=True),
    "count_nonzero": lambda x: x.count_nonzero(1),
    "cumprod": lambda x: x.cumprod(1),
    **{
        name: getattr(torch, name)
        for name in ["lgamma", "digamma", "erfinv", "tan", "asin", "atan", "atan2", "sinh", "asinh", "atanh"]
    },
    "pow": torch.pow,
    "log2": torch.log2,
    "mod": torch.remainder,
    "bitwise_xor": torch.bitwise_xor,
    "left_shift": lambda x: x << 3,
    "integer_division": lambda x: x // 7,
    "random_exponential": lambda x: x + torch.empty_like(x).exponential_(),
    "random_truncated_normal": lambda x: x + torch.nn.init.trunc_normal_(torch.empty_like(x)),
    "random_binomial": lambda x: x + torch.binomial(torch.full_like(x, 20), torch.full_like(x, 0.3)),
    "random_categorical": lambda x: torch.multinomial(x.softmax(1), 16, replacement=True),
}


def recurrent(name: str) -> Callable[..., torch.Tensor]:
    """PyTorch's fused layer, which is given weights in its own layout."""

    def run(x: torch.Tensor, inward: torch.Tensor, onward: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        first = torch.zeros(1, x.shape[1], len(onward))
        weights = [inward.T.contiguous(), onward.T.contiguous(), bias, torch.zeros_like(bias)]
        state = (first, first) if name == "lstm" else first
        return getattr(torch, name)(x, state, weights, True, 1, 0.0, x.requires_grad, False, False)[0]

    return run


def multi_head_attention(x: torch.Tensor, *matrices: torch.Tensor) -> torch.Tensor:
    heads = [(x @ matrix).unflatten(-1, (4, -1)).transpose(1, 2) for matrix in matrices[:3]]
    return functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2) @ matrices[3]


def ctc_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return functional.ctc_loss(logits.log_softmax(2).transpose(0, 1), labels, [100] * 32, [25] * 32, 29, "none").mean()


def fft(x: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(torch.fft.fft(torch.view_as_complex(x)))


ALGEBRA_CASES: dict[str, Callable[..., torch.Tensor]] = {
    "cholesky": torch.linalg.cholesky,
    "lu": lambda a: torch.linalg.lu(a).U,
    "qr": lambda a: torch.linalg.qr(a).Q,
    "svd": lambda a: torch.linalg.svd(a).U.abs(),
    "eigh": lambda a: torch.linalg.eigh(a).eigenvectors.abs(),
    "solve": torch.linalg.solve,
    "triangular_solve": lambda a, b: torch.linalg.solve_triangular(a, b, upper=False),
    "inverse": torch.linalg.inv,
    "logdet": torch.logdet,
    "det": torch.det,
    "lstsq": lambda a, b: torch.linalg.lstsq(a, b).solution,
}
NETWORK_CASES: dict[str, Callable[..., torch.Tensor]] = {
    **{
        name: getattr(functional, name)
        for name in ["selu", "mish", "prelu", "huber_loss", "binary_cross_entropy_with_logits"]
    },
    "hard_swish": functional.hardswish,
    "embedding": lambda table, ids: functional.embedding(ids, table),
    "batch_norm": lambda x, *affine: functional.batch_norm(x, torch.ones(32), torch.ones(32), *affine),
    "batch_norm_training": lambda x, *affine: functional.batch_norm(x, None, None, *affine, training=True),
    "group_norm": lambda x, *affine: functional.group_norm(x, 8, *affine),
    "softmax": lambda x: x.softmax(1),
    "rms_norm": lambda x, scale: functional.rms_norm(x, [1024], scale, 1e-5),
    "multi_head_attention": multi_head_attention,
    "rnn": recurrent("rnn_tanh"),
    "gru": recurrent("gru"),
    "lstm": recurrent("lstm"),
    "smoothed_cross_entropy": lambda *x: functional.cross_entropy(*x, label_smoothing=0.1),
    "ctc_loss": ctc_loss,
    "conv_1d": functional.conv1d,
    "conv_3d": functional.conv3d,
    "conv_depthwise": lambda *x: functional.conv2d(*x, groups=32),
    "conv_transpose": lambda *x: functional.conv_transpose2d(*x, stride=2),
    "avg_pool": lambda x: functional.avg_pool2d(x, 3, 2),
    "max_pool_indices": lambda x: functional.max_pool2d(x, 2, return_indices=True)[1],
    "global_avg_pool": lambda x: x.mean((2, 3)),
    "adaptive_avg_pool": lambda x: functional.adaptive_avg_pool2d(x, 7),
    "adaptive_max_pool": lambda x: functional.adaptive_max_pool2d(x, 7),
    "depth_to_space": lambda x: functional.pixel_shuffle(x, 2),
    "im2col": lambda x: functional.unfold(x, 3, padding=1),
    "upsample": lambda x: functional.interpolate(x, scale_factor=2),
    "resize_linear": lambda x: functional.interpolate(x, 64, mode="bilinear"),
    "resize_cubic": lambda x: functional.interpolate(x, 224, mode="bicubic"),
    "grid_sample": lambda *x: functional.grid_sample(*x, align_corners=False),
    "grid_sample_photos": lambda *x: functional.grid_sample(*x, align_corners=False),
    **{name + size: case for size in ("_64x16", "_128", "_512") for name, case in ALGEBRA_CASES.items()},
    **dict.fromkeys(("fft", "fft_prime", "fft_long"), fft),
    "rfft": lambda x: torch.view_as_real(torch.fft.rfft(x)),
    "rfft_images": lambda x: torch.view_as_real(torch.fft.rfft2(x)),
}
CASES = {**MATH_CASES, **NETWORK_CASES}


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
