"""The workloads on PyTorch, using its fused layers and fused Adam."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F

from workloads import ADAM, HEADS, LRN, OPS, VISCOSITY, Arrays, make

Tensors = dict[str, torch.Tensor]


def dense(p: Tensors, name: str, x: torch.Tensor) -> torch.Tensor:
    return F.linear(x, p[f"{name}.w"].T, p[f"{name}.b"])


def stack(p: Tensors, x: torch.Tensor, activation: Callable) -> torch.Tensor:
    last = len(p) // 2 - 1
    for i in range(last):
        x = activation(dense(p, f"fc{i}", x))
    return dense(p, f"fc{last}", x)


def lrn(x: torch.Tensor) -> torch.Tensor:
    size = 2 * LRN["radius"] + 1
    return F.local_response_norm(x, size, LRN["alpha"] * size, LRN["beta"], LRN["bias"])


def mlp_tiny(p: Tensors, b: Tensors) -> torch.Tensor:
    return F.mse_loss(stack(p, b["x"], torch.tanh), b["y"])


def mlp(p: Tensors, b: Tensors) -> torch.Tensor:
    return F.cross_entropy(stack(p, b["x"], F.relu), b["y"])


def cnn(p: Tensors, b: Tensors) -> torch.Tensor:
    x = b["x"]
    for i in range(2):
        x = F.conv2d(x, p[f"conv{i}.w"], p[f"conv{i}.b"], padding=1)
        x = lrn(F.max_pool2d(F.relu6(x), 2))
    return F.cross_entropy(dense(p, "fc0", x.flatten(1)), b["y"])


def conv3d(p: Tensors, b: Tensors) -> torch.Tensor:
    x = b["x"]
    for i, pool in enumerate((F.max_pool3d, F.avg_pool3d)):
        x = pool(F.relu6(F.conv3d(x, p[f"conv{i}.w"], p[f"conv{i}.b"], padding=1)), 2)
    error = F.mse_loss(dense(p, "fc0", x.flatten(1)), b["y"])
    return error + 0.01 * torch.linalg.vector_norm(p["fc0.w"])


def transformer(p: Tensors, b: Tensors) -> torch.Tensor:
    x = F.embedding(b["x"], p["tokens"]) + p["positions"]
    n, t, d = x.shape
    for i in range(2):
        h = F.layer_norm(x, (d,), p[f"ln_a{i}.w"], p[f"ln_a{i}.b"])
        q, k, v = dense(p, f"qkv{i}", h).view(n, t, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        h = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + dense(p, f"proj{i}", h.transpose(1, 2).reshape(n, t, d))
        h = F.layer_norm(x, (d,), p[f"ln_b{i}.w"], p[f"ln_b{i}.b"])
        x = x + dense(p, f"down{i}", F.gelu(dense(p, f"up{i}", h)))
    return F.cross_entropy(dense(p, "head", x).flatten(0, 1), b["y"].flatten())


def lstm(p: Tensors, b: Tensors) -> torch.Tensor:
    state = torch.zeros(1, b["x"].shape[1], p["recurrent.w"].shape[0])
    weights = [p["input.w"].T, p["recurrent.w"].T, p["input.b"], torch.zeros_like(p["input.b"])]
    _, h, _ = torch.lstm(b["x"], (state, state), weights, True, 1, 0.0, True, False, False)
    return F.cross_entropy(dense(p, "head", h[0]), b["y"])


def pinn(p: Tensors, b: Tensors) -> torch.Tensor:
    def total(x: torch.Tensor, t: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        u = stack(p, torch.cat([x, t], 1), torch.tanh)
        return u.sum(), u

    def slope(x: torch.Tensor) -> tuple[torch.Tensor, tuple]:
        (u_x, u_t), u = torch.func.grad(total, (0, 1), has_aux=True)(x, b["t"])
        return u_x.sum(), (u, u_x, u_t)

    u_xx, (u, u_x, u_t) = torch.func.grad(slope, has_aux=True)(b["x"])
    return (u_t + u * u_x - VISCOSITY * u_xx).square().mean()


LOSSES = {f.__name__: f for f in (mlp_tiny, mlp, cnn, conv3d, transformer, lstm, pinn)}
FORWARD = {
    "lrn": lrn,
    "norm2": lambda x: torch.linalg.vector_norm(x, dim=1),
    "relu6": F.relu6,
    "maxpool3d": lambda x: F.max_pool3d(x, 2),
    "avgpool3d": lambda x: F.avg_pool3d(x, 2),
    "squared_difference": lambda x, y: (x - y).square(),
}
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def parameter(name: str, value: torch.Tensor) -> torch.Tensor:
    """Store a parameter in the memory order that PyTorch runs fastest on."""
    if value.ndim in CHANNELS_LAST:
        value = value.to(memory_format=CHANNELS_LAST[value.ndim])
    elif value.ndim == 2 and name.endswith(".w"):
        value = value.T.contiguous().T
    return value.requires_grad_()


def stepper(name: str, compiled: bool) -> Callable[[], float]:
    """Return a function that does one step and returns its loss (an op: one gradient entry)."""
    params, arrays = make(name)
    batch = {key: torch.from_numpy(value) for key, value in arrays.items()}
    prepare = torch.compile if compiled else lambda f: f
    if name in OPS:
        seed, forward = batch.pop("g"), prepare(FORWARD[name])
        inputs = [value.requires_grad_() for value in batch.values()]
        return lambda: torch.autograd.grad(forward(*inputs), inputs, seed)[0].view(-1)[0].item()

    p = {key: parameter(key, torch.from_numpy(value)) for key, value in params.items()}
    betas = (ADAM["beta1"], ADAM["beta2"])
    adam = torch.optim.Adam(p.values(), ADAM["lr"], betas, ADAM["eps"], fused=True)
    loss_of = prepare(LOSSES[name])

    def step() -> float:
        adam.zero_grad()
        loss = loss_of(p, batch)
        loss.backward()
        adam.step()
        return loss.item()

    return step


def expected(name: str) -> Arrays:
    """What a correct engine computes on this workload."""
    if name not in OPS:
        step = stepper(name, compiled=False)
        return {"expected.losses": np.array([step() for _ in range(5)], np.float32)}
    batch = {key: torch.from_numpy(value) for key, value in make(name)[1].items()}
    seed = batch.pop("g")
    output = FORWARD[name](*(value.requires_grad_() for value in batch.values()))
    output.backward(seed)
    gradients = {f"expected.d{key}": value.grad.numpy() for key, value in batch.items()}
    return {"expected.output": output.detach().numpy(), **gradients}
