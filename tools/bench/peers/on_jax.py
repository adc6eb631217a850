"""The workloads on JAX: the whole step, Adam included, is one jitted function."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from workloads import ADAM, HEADS, LRN, OPS, VISCOSITY, make

Tensors = dict[str, jax.Array]


def dense(p: Tensors, name: str, x: jax.Array) -> jax.Array:
    return x @ p[f"{name}.w"] + p[f"{name}.b"]


def stack(p: Tensors, x: jax.Array, activation: Callable) -> jax.Array:
    last = len(p) // 2 - 1
    for i in range(last):
        x = activation(dense(p, f"fc{i}", x))
    return dense(p, f"fc{last}", x)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def lrn(x: jax.Array, axis: int) -> jax.Array:
    r, channels = int(LRN["radius"]), x.shape[axis]
    padded = jnp.pad(x * x, [(r, r) if a == axis else (0, 0) for a in range(x.ndim)])
    total = sum(lax.slice_in_dim(padded, i, i + channels, axis=axis) for i in range(2 * r + 1))
    return x * (LRN["bias"] + LRN["alpha"] * total) ** -LRN["beta"]


def max_pool(x: jax.Array, window: tuple[int, ...]) -> jax.Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")


def avg_pool3d(x: jax.Array, window: tuple[int, ...]) -> jax.Array:
    return lax.reduce_window(x, 0.0, lax.add, window, window, "VALID") / 8


def conv_relu6(p: Tensors, name: str, x: jax.Array) -> jax.Array:
    """Channels-last, the layout that XLA's CPU convolution runs on."""
    space = "DHW"[5 - x.ndim :]
    layout = (f"N{space}C", f"OI{space}", f"N{space}C")
    y = lax.conv_general_dilated(x, p[f"{name}.w"], (1,) * len(space), "SAME", None, None, layout)
    return jax.nn.relu6(y + p[f"{name}.b"])


def flatten(x: jax.Array) -> jax.Array:
    return jnp.moveaxis(x, -1, 1).reshape(len(x), -1)


def layer_norm(p: Tensors, name: str, x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, epsilon=1e-5) * p[f"{name}.w"] + p[f"{name}.b"]


def mlp_tiny(p: Tensors, b: Tensors) -> jax.Array:
    return jnp.square(stack(p, b["x"], jnp.tanh) - b["y"]).mean()


def mlp(p: Tensors, b: Tensors) -> jax.Array:
    return cross_entropy(stack(p, b["x"], jax.nn.relu), b["y"])


def cnn(p: Tensors, b: Tensors) -> jax.Array:
    x = jnp.moveaxis(b["x"], 1, -1)
    for i in range(2):
        x = lrn(max_pool(conv_relu6(p, f"conv{i}", x), (1, 2, 2, 1)), 3)
    return cross_entropy(dense(p, "fc0", flatten(x)), b["y"])


def conv3d(p: Tensors, b: Tensors) -> jax.Array:
    x = jnp.moveaxis(b["x"], 1, -1)
    for i, pool in enumerate((max_pool, avg_pool3d)):
        x = pool(conv_relu6(p, f"conv{i}", x), (1, 2, 2, 2, 1))
    error = jnp.square(dense(p, "fc0", flatten(x)) - b["y"]).mean()
    return error + 0.01 * jnp.linalg.norm(p["fc0.w"])


def transformer(p: Tensors, b: Tensors) -> jax.Array:
    x = p["tokens"][b["x"]] + p["positions"]
    n, t, d = x.shape
    for i in range(2):
        qkv = dense(p, f"qkv{i}", layer_norm(p, f"ln_a{i}", x)).reshape(n, t, 3, HEADS, -1)
        h = jax.nn.dot_product_attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2], is_causal=True)
        x = x + dense(p, f"proj{i}", h.reshape(n, t, d))
        h = dense(p, f"up{i}", layer_norm(p, f"ln_b{i}", x))
        x = x + dense(p, f"down{i}", jax.nn.gelu(h, approximate=False))
    return cross_entropy(dense(p, "head", x), b["y"])


def lstm(p: Tensors, b: Tensors) -> jax.Array:
    def cell(state: tuple, projected: jax.Array) -> tuple:
        i, f, g, o = jnp.split(projected + state[0] @ p["recurrent.w"], 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    zeros = jnp.zeros((b["x"].shape[1], p["recurrent.w"].shape[0]))
    (h, _), _ = lax.scan(cell, (zeros, zeros), dense(p, "input", b["x"]))
    return cross_entropy(dense(p, "head", h), b["y"])


def pinn(p: Tensors, b: Tensors) -> jax.Array:
    def total(x: jax.Array, t: jax.Array) -> tuple[jax.Array, jax.Array]:
        u = stack(p, jnp.concatenate([x, t], 1), jnp.tanh)
        return u.sum(), u

    def slope(x: jax.Array) -> tuple[jax.Array, tuple]:
        (u_x, u_t), u = jax.grad(total, (0, 1), has_aux=True)(x, b["t"])
        return u_x.sum(), (u, u_x, u_t)

    u_xx, (u, u_x, u_t) = jax.grad(slope, has_aux=True)(b["x"])
    return jnp.square(u_t + u * u_x - VISCOSITY * u_xx).mean()


LOSSES = {f.__name__: f for f in (mlp_tiny, mlp, cnn, conv3d, transformer, lstm, pinn)}
FORWARD = {
    "lrn": partial(lrn, axis=1),
    "norm2": partial(jnp.linalg.norm, axis=1),
    "relu6": jax.nn.relu6,
    "maxpool3d": partial(max_pool, window=(1, 1, 2, 2, 2)),
    "avgpool3d": partial(avg_pool3d, window=(1, 1, 2, 2, 2)),
    "squared_difference": lambda x, y: jnp.square(x - y),
}


def op_stepper(name: str, batch: Tensors) -> Callable[[], float]:
    seed = batch.pop("g")

    @jax.jit
    def run(seed: jax.Array, *inputs: jax.Array) -> tuple:
        output, pull = jax.vjp(FORWARD[name], *inputs)
        gradients = pull(seed)
        return gradients[0].ravel()[0], output, gradients

    return lambda: jax.block_until_ready(run(seed, *batch.values()))[0].item()


def stepper(name: str) -> Callable[[], float]:
    """Return a function that does one step and returns its loss (an op: one gradient entry)."""
    params, batch = jax.tree.map(jnp.asarray, make(name))
    if name in OPS:
        return op_stepper(name, batch)
    b1, b2 = ADAM["beta1"], ADAM["beta2"]

    @partial(jax.jit, donate_argnums=0)
    def update(state: tuple, batch: Tensors) -> tuple:
        p, m, v, t = state
        loss, g = jax.value_and_grad(LOSSES[name])(p, batch)
        m = jax.tree.map(lambda m, g: b1 * m + (1 - b1) * g, m, g)
        v = jax.tree.map(lambda v, g: b2 * v + (1 - b2) * g * g, v, g)
        rate, scale = ADAM["lr"] / (1 - b1**t), 1 / (1 - b2**t)
        p = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v * scale) + ADAM["eps"]), p, m, v)
        return (p, m, v, t + 1), loss

    moments = [jax.tree.map(jnp.zeros_like, params) for _ in range(2)]
    state = (params, *moments, jnp.float32(1))

    def step() -> float:
        nonlocal state
        state, loss = update(state, batch)
        return loss.item()

    return step
