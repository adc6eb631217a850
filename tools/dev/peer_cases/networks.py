"""Activations, dense layers, norms, attention, recurrent layers and losses."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor

from cases import Case, channels_last, integers, reals


def slope(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    point = x.clone().requires_grad_()
    return torch.autograd.grad(function(point).sum(), point)[0]


def activations() -> Iterator[Case]:
    x, slopes = reals(3, 4, low=-4, high=4), reals(4)
    yield Case("selu", [x], functional.selu(x))
    yield Case("celu", [x], functional.celu(x, 1.5), {"alpha": 1.5})
    yield Case("prelu", [x, slopes], functional.prelu(x, slopes))
    yield Case("thresholded_relu", [x], functional.threshold(x, 0.5, 0), {"threshold": 0.5})
    yield Case("shrink", [x], functional.hardshrink(x, 1.5), {"threshold": 1.5})
    yield Case("shrink", [x], functional.softshrink(x, 1.5), {"threshold": 1.5, "bias": 1.5})
    yield Case("hard_sigmoid", [x], functional.hardsigmoid(x))
    yield Case("hard_sigmoid", [x], (0.2 * x + 0.4).clamp(0, 1), {"slope": 0.2, "offset": 0.4})
    yield Case("hard_swish", [x], functional.hardswish(x))
    yield Case("hard_tanh", [x], functional.hardtanh(x, -1, 2), {"high": 2.0})
    yield Case("log_sigmoid", [x], functional.logsigmoid(x))
    yield Case("softsign", [x], functional.softsign(x))
    yield Case("mish", [x], functional.mish(x))
    yield Case("quick_gelu", [x], x * torch.sigmoid(1.702 * x))
    yield Case("crelu", [x], torch.cat([x.relu(), (-x).relu()]), {"axis": 0})
    yield Case("glu", [x], functional.glu(x), {"axis": -1})
    yield Case("hard_tanh_derivative", [x], slope(functional.hardtanh, x))
    yield Case("leaky_relu_derivative", [x], slope(functional.leaky_relu, x))
    yield Case("softsign_derivative", [x], slope(functional.softsign, x))
    yield Case("sigmoid_derivative", [x, slopes], slope(torch.sigmoid, x) * slopes)
    yield Case("softmax_derivative", [x, x.flip(1)], slope(lambda z: z.softmax(0) * x.flip(1), x), {"axis": 0})


def dense() -> Iterator[Case]:
    x, weights, bias = reals(2, 4, 3), reals(3, 4), reals(4)
    yield Case("linear", [x, weights, bias], functional.linear(x, weights.T, bias))
    yield Case("linear", [x[0, 0], weights], functional.linear(x[0, 0], weights.T))
    yield Case("linear_relu", [x, weights, bias], functional.linear(x, weights.T, bias).relu())
    yield Case("bias_add", [x, bias], x + bias[:, None], {"axis": 1})
    indices = integers(2, 3, count=3).int()
    yield Case("embedding", [weights, indices], functional.embedding(indices, weights))
    yield Case("embedding", [weights, indices], functional.embedding(indices, weights), {"padding_index": [-1]}, 0)
    draws = reals(2, 4, 3, low=0, high=1)
    yield Case("dropout", [x, draws, torch.tensor(0.25)], x * (draws >= 0.25) / 0.75)
    yield Case("ensure", [x, torch.tensor([True, True])], x, {"complaint": "never"})


def norms() -> Iterator[Case]:
    x, scale, bias, mean, variance = reals(2, 4, 3), reals(4), reals(4), reals(4), reals(4, low=0.5)
    last, plane = channels_last(x), reals(4, 3)
    yield Case("rms_norm", [last, scale], functional.rms_norm(last, [4], scale, 1e-5))
    yield Case("rms_norm", [x, plane], functional.rms_norm(x, [4, 3], plane, 0.5), {"axis": 1, "epsilon": 0.5})
    grouped = functional.group_norm(x, 2, scale, bias)
    yield Case("group_norm", [x, scale, bias], grouped, {"groups": 2})
    yield Case("group_norm", [last, scale, bias], channels_last(grouped), {"groups": 2, "channels_last": True})
    each = functional.instance_norm(x, weight=scale, bias=bias, eps=0.1)
    yield Case("instance_norm", [x, scale, bias], each, {"epsilon": 0.1})
    yield Case("instance_norm", [last, scale, bias], channels_last(each), {"epsilon": 0.1, "channels_last": True})
    # These planes are long enough for the kernels.
    wide = torch.cat([x.roll(k, 1) * (1 + k / 8) for k in range(6)], 2)
    yield Case("group_norm", [wide, scale, bias], functional.group_norm(wide, 2, scale, bias), {"groups": 2})
    gradient = wide.flip(0, 2)
    at_x = slope(lambda z: functional.group_norm(z, 2, scale, bias) * gradient, wide)
    shares = [(gradient * functional.group_norm(wide, 2)).sum(2), gradient.sum(2)]
    yield Case("group_norm_bp", [wide, scale, gradient], [at_x, *shares], {"groups": 2})
    others = [scale, bias, mean, variance]
    inferred = functional.batch_norm(x, mean, variance, scale, bias)
    yield Case("batch_norm", [x, *others], inferred)
    yield Case("batch_norm", [last, *others], channels_last(inferred), {"axis": -1})
    for batch in (x, reals(19, 4), reals(2, 4, 5, 7)):
        running = [mean.clone(), variance.clone()]
        trained = functional.batch_norm(batch, running[0], running[1], scale, bias, training=True)
        yield Case("batch_norm_training", [batch, *others], [trained, *running])
    trained = channels_last(functional.batch_norm(x, None, None, scale, bias, training=True))
    running = [0.25 * mean + 0.75 * x.mean((0, 2)), 0.25 * variance + 0.75 * x.var((0, 2), correction=0)]
    options = {"axis": -1, "momentum": 0.75, "unbiased": False}
    yield Case("batch_norm_training", [last, *others], [trained, *running], options)


def attention() -> Iterator[Case]:
    query, key, value = reals(2, 3, 4), reals(2, 5, 4), reals(2, 5, 4)
    matrices = [reals(4, 4, low=-1, high=1) for _ in range(4)]
    biases = [reals(4) for _ in range(4)]
    layer = torch.nn.MultiheadAttention(4, 2, batch_first=True).requires_grad_(False)
    layer.in_proj_weight.copy_(torch.cat([matrix.T for matrix in matrices[:3]]))
    layer.in_proj_bias.copy_(torch.cat(biases[:3]))
    layer.out_proj.weight.copy_(matrices[3].T)
    layer.out_proj.bias.copy_(biases[3])
    inputs, given = [query, key, value, *matrices, *biases], "query_bias, key_bias, value_bias, output_bias"
    seen = torch.tensor([[True, True, False, True, False], [True] * 5])
    for mask in (reals(3, 5), torch.ones(3, 5).tril(1).bool()):
        added = mask if mask.is_floating_point() else mask.double().log()
        result = layer(query, key, value, seen.double().log(), attn_mask=added)[0]
        options = {"heads": 2, "given": given + ", mask, key_mask"}
        yield Case("multi_head_attention", [*inputs, mask, seen], result, options)

    narrow = [matrices[0], matrices[1][:, :2], matrices[2][:, :2], matrices[3]]
    heads = [(x @ matrix).mT[..., None] for x, matrix in zip((query, key, value), narrow, strict=False)]
    each = functional.scaled_dot_product_attention(*heads, is_causal=True, scale=0.5, enable_gqa=True)
    options = {"heads": 4, "key_heads": 2, "causal": True, "scale": 0.5}
    yield Case("multi_head_attention", [query, key, value, *narrow], each[..., 0].mT @ narrow[3], options)


def torch_layers(name: str, gates: int) -> Iterator[Case]:
    """Both directions of PyTorch's own layer, on sequences of several lengths, and its cell."""
    x, lengths = reals(4, 2, 5), torch.tensor([2, 4])
    weights = [reals(*shape, low=-1, high=1) for shape in ((5, 3 * gates), (3, 3 * gates), (3 * gates,), (3 * gates,))]
    state = [reals(2, 3) for _ in range(2 if name == "lstm" else 1)]
    given = "bias, hidden_bias, hidden" + (", cell" if name == "lstm" else "")
    layer = getattr(torch.nn, name.upper())(5, 3, bidirectional=True).requires_grad_(False)
    for parameter, value in zip(layer.parameters(), itertools.cycle(weights)):
        parameter.copy_(value.t())

    def run(sequences: Any) -> tuple[Any, list[Tensor]]:
        first = tuple(torch.stack([part, part]) for part in state)
        outputs, last = layer(sequences, first if name == "lstm" else first[0])
        return outputs, list(last) if name == "lstm" else [last]

    outputs, last = run(x)
    expected = [outputs[..., :3].transpose(0, 1), *(part[0] for part in last)]
    yield Case(name, [x.transpose(0, 1), *weights, *state], expected, {"given": given, "batch_first": True})
    packed, last = run(torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
    for direction, outputs in enumerate(torch.nn.utils.rnn.pad_packed_sequence(packed)[0].chunk(2, -1)):
        options = {"given": given + ", lengths", "reverse": direction == 1}
        yield Case(name, [x, *weights, *state, lengths], [outputs, *(part[direction] for part in last)], options)
    yield Case(f"{name}_cell", [x[0], *weights, *state], [part[0] for part in run(x[:1])[1]], {"given": given})


def peephole_lstm(x: Tensor, weights: list[Tensor], coupled: bool) -> list[Tensor]:
    hidden, cell, outputs = torch.zeros(2, 3), torch.zeros(2, 3), []
    peeps = weights[2].chunk(3)
    for row in x:
        sums = (row @ weights[0] + hidden @ weights[1]).chunk(4, -1)
        entering = (sums[0] + peeps[0] * cell).clamp(-1.5, 1.5).sigmoid()
        staying = 1 - entering if coupled else (sums[1] + peeps[1] * cell).clamp(-1.5, 1.5).sigmoid()
        cell = (staying * cell + entering * 2 * (0.5 * sums[2].clamp(-1.5, 1.5)).tanh()).clamp(-0.75, 0.75)
        hidden = (sums[3] + peeps[2] * cell).clamp(-1.5, 1.5).sigmoid() * functional.softsign(cell)
        outputs.append(hidden)
    return [torch.stack(outputs), hidden, cell]


def recurrent() -> Iterator[Case]:
    for name, gates in (("rnn", 1), ("gru", 3), ("lstm", 4)):
        yield from torch_layers(name, gates)
    x = reals(4, 2, 3)
    weights = [reals(3, 12, low=-1, high=1), reals(3, 12, low=-1, high=1), reals(9)]
    options = {"given": "peepholes", "clip": 1.5, "cell_clip": 0.75, "activations": "sigmoid, scaled_tanh, softsign"}
    for coupled in (False, True):
        more = {"alphas": [0.0, 2.0, 0.0], "betas": [0.0, 0.5, 0.0], "couple_gates": coupled}
        yield Case("lstm", [x, *weights], peephole_lstm(x, weights, coupled), {**options, **more})

    inward, onward, bias = weights[0][:, :9], weights[1][:, :9], weights[2]
    hidden, outputs = torch.zeros(2, 3), []
    for row in x:
        sums = row @ inward + bias
        reset, update = (sums + hidden @ onward)[:, :6].sigmoid().chunk(2, -1)
        hidden = (1 - update) * (sums[:, 6:] + (reset * hidden) @ onward[:, 6:]).tanh() + update * hidden
        outputs.append(hidden)
    options = {"given": "hidden_bias", "linear_before_reset": False}
    yield Case("gru", [x, inward, onward, bias], [torch.stack(outputs), hidden], options)

    cells, outputs = [reals(2, 3)], []
    for row in x:
        fresh, forget, reset = (row @ inward + bias).chunk(3, -1)
        cells.append(forget.sigmoid() * cells[-1] + (1 - forget.sigmoid()) * fresh)
        outputs.append(reset.sigmoid() * cells[-1].tanh() + (1 - reset.sigmoid()) * row)
    yield Case("sru", [x, inward, bias, cells[0]], [torch.stack(outputs), cells[-1]], {"given": "bias, cell"})
    yield Case("sru_cell", [x[0], inward, bias, cells[0]], [outputs[0], cells[1]], {"given": "bias, cell"})


def paired_losses() -> Iterator[Case]:
    x, target, weights = reals(3, 4), reals(3, 4), reals(4, low=0.5)
    odds, labels, counts = reals(3, 4, low=0.1, high=0.9), reals(3, 4, low=0.1, high=0.9), reals(3, 4, low=0, high=5)
    each = {"reduction": "none"}
    yield Case("mean_absolute_error", [x, target], functional.l1_loss(x, target))
    yield Case("huber_loss", [x, target], functional.huber_loss(x, target, "none", 1.5), {"delta": 1.5, **each})
    yield Case("hinge_loss", [x, target], (1 - x * target.sign()).relu().sum(), {"reduction": "sum"})
    yield Case("cosine_loss", [x, target], 1 - functional.cosine_similarity(x, target, 0), {"axis": 0, **each})
    pairs = [(x[:, i] - x[:, j] - target[:, i] + target[:, j]) ** 2 for i, j in itertools.combinations(range(4), 2)]
    yield Case("pairwise_squared_error", [x, target], torch.stack(pairs).mean(0), each)
    yield Case("kl_divergence", [x, labels], functional.kl_div(x, labels, reduction="none"), each)
    for full in (False, True):
        yield Case("poisson_loss", [x, counts], functional.poisson_nll_loss(x, counts, full=full), {"full": full})
    yield Case("binary_cross_entropy", [odds, labels], functional.binary_cross_entropy(odds, labels))
    padded = -labels * (odds + 0.01).log() - (1 - labels) * (1.01 - odds).log()
    yield Case("binary_cross_entropy", [odds, labels], padded, {"epsilon": 0.01, **each})
    with_logits = functional.binary_cross_entropy_with_logits
    yield Case("binary_cross_entropy_with_logits", [x, labels], with_logits(x, 0.8 * labels + 0.1), {"smoothing": 0.2})
    yield Case("binary_cross_entropy_with_logits", [x, labels, weights], with_logits(x, labels, pos_weight=weights))
    yield Case("l2_loss", [x], (x**2).sum() / 2)
    terms = x * weights
    for reduction, result in (("mean", terms.sum() / 3 / weights.sum()), ("sum", terms.sum()), ("none", terms)):
        yield Case("weighted_loss", [x, weights], result, {"reduction": reduction})
    some = torch.tensor([2.0, 0, 0.5, 0])
    yield Case("weighted_loss", [x, some], (x * some).sum() / 6, {"reduction": "mean_nonzero"}, 0)


def class_losses() -> Iterator[Case]:
    x, labels, weights = reals(2, 4, 3), integers(2, 3, count=4), reals(4, low=0.5)
    yield Case("nll_loss", [x, labels], functional.nll_loss(x, labels), {"axis": 1})
    ignoring, mixed = labels.clone(), reals(2, 4, 3, low=0, high=0.5)
    ignoring[0, 1] = -100
    logarithms = x.log_softmax(1)
    for reduction in ("mean", "none"):
        options = {"axis": -2, "smoothing": 0.2, "reduction": reduction}
        for given, more in ((ignoring, {"ignore_index": [-100]}), (mixed, {})):
            result = functional.cross_entropy(x, given, weights, reduction=reduction, label_smoothing=0.2)
            yield Case("nll_loss", [logarithms, given, weights], result, {**options, **more})
    for spread in (0.0, 0.2):
        result = functional.cross_entropy(x, ignoring, weights, label_smoothing=spread)
        settings = {"axis": 1, "smoothing": spread, "ignore_index": [-100], "from_logits": True}
        yield Case("nll_loss", [x, ignoring, weights], result, settings)

    logits, text = reals(3, 6, 4), torch.tensor([[1, 1, 2], [2, 1, 2], [1, 2, 2]])
    steps, letters = torch.tensor([6, 4, 2]), torch.tensor([3, 2, 0])
    timed = logits.log_softmax(-1).transpose(0, 1)
    yield Case("ctc_loss", [logits, text], functional.ctc_loss(timed, text, [6] * 3, [3] * 3, reduction="none").mean())
    options = {"given": "logit_lengths, label_lengths", "blank": -1, "reduction": "none"}
    yield Case(
        "ctc_loss", [logits, text, steps, letters], functional.ctc_loss(timed, text, steps, letters, 3, "none"), options
    )
    result = functional.ctc_loss(timed, text, steps, torch.tensor([3] * 3), reduction="sum", zero_infinity=True)
    yield Case(
        "ctc_loss", [logits, text, steps], result, {"given": "logit_lengths", "reduction": "sum", "zero_infinity": True}
    )


FAMILIES: dict[str, Callable[[], Iterator[Case]]] = {
    "composed_activations": activations,
    "dense": dense,
    "channel_norms": norms,
    "multi_head": attention,
    "recurrent": recurrent,
    "paired_losses": paired_losses,
    "class_losses": class_losses,
}
