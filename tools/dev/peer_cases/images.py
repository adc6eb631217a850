"""Pooling, patches, resizing, sampling, colours and boxes."""

import colorsys
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor

from cases import Case, channels_last, integers, reals

LAST = {"channels_last": True}


def in_both_layouts(op: str, inputs: list[Tensor], result: Tensor, options: dict[str, Any]) -> Iterator[Case]:
    yield Case(op, inputs, result, options)
    yield Case(op, [channels_last(inputs[0]), *inputs[1:]], channels_last(result), {**options, **LAST})


def pooling() -> Iterator[Case]:
    x = reals(2, 2, 5, 4)
    places = functional.max_pool2d(x, (3, 2), 2, (1, 0), return_indices=True, ceil_mode=True)[1]
    options = {"kernel": [3, 2], "strides": [2], "pads": [1, 0], "ceil": True}
    yield from in_both_layouts("max_pool_indices", [x], places, options)
    volume = reals(1, 2, 3, 2, 4)
    places = functional.max_pool3d(volume, 2, 1, dilation=(1, 1, 2), return_indices=True)[1]
    yield Case("max_pool_indices", [volume], places, {"kernel": [2, 2, 2], "dilations": [1, 1, 2]})
    values, places = functional.max_pool2d(x, 2, return_indices=True)
    yield Case("max_pool_with_indices", [x], [values, places], {"kernel": [2, 2], "strides": [2]})
    spread = functional.max_unpool2d(values, places, 2, output_size=(5, 4))
    yield Case("max_unpool", [values, places], spread, {"shape": [5, 4]})
    yield Case(
        "max_unpool", [channels_last(values), channels_last(places)], channels_last(spread), {"shape": [5, 4], **LAST}
    )
    for op, reduce in (("global_avg_pool", torch.mean), ("global_max_pool", torch.amax)):
        yield Case(op, [volume], reduce(volume, (2, 3, 4)))
        yield from in_both_layouts(op, [x], reduce(x, (2, 3), True), {"keep_dims": True})
    for op in ("adaptive_avg_pool", "adaptive_max_pool"):
        yield from in_both_layouts(op, [x], getattr(functional, f"{op}2d")(x, (3, 3)), {"shape": [3]})
        yield Case(op, [x], getattr(functional, f"{op}2d")(x, (1, 2)), {"shape": [1, 2]})
        yield Case(op, [x[0]], getattr(functional, f"{op}1d")(x[0], 7), {"shape": [7]})


def blocks() -> Iterator[Case]:
    x = reals(1, 3, 4, 2)
    corners = list(itertools.product(range(2), repeat=2))
    by_place = torch.cat([x[:, :, i::2, j::2] for i, j in corners], 1)
    for deep, outermost in ((by_place, False), (functional.pixel_unshuffle(x, 2), True)):
        options = {"block": 2, "channels_outermost": outermost}
        yield from in_both_layouts("space_to_depth", [x], deep, options)
        yield from in_both_layouts("depth_to_space", [deep], x, options)
    x = reals(2, 3, 4, 2)
    padded = functional.pad(x, (0, 0, 0, 2, 1, 0))
    batched = torch.cat([padded[:, i::2, j::3] for i in range(2) for j in range(3)])
    yield Case("space_to_batch", [x], batched, {"blocks": [2, 3], "pads": [1, 0, 0, 2]})
    yield Case("batch_to_space", [batched], x, {"blocks": [2, 3], "crops": [1, 0, 0, 2]})
    line = integers(1, 4, count=9)
    yield Case("space_to_batch", [line], torch.cat([line[:, ::2], line[:, 1::2]]), {"blocks": [2]})


def patches() -> Iterator[Case]:
    yield from blocks()
    x = reals(2, 2, 4, 3)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0]}
    options = {"kernel": [3, 2], **window}
    columns = functional.unfold(x, (3, 2), (1, 2), (1, 0), (2, 1))
    yield Case("im2col", [x], columns, options)
    yield Case("im2col", [channels_last(x)], columns, {**options, **LAST})
    image = functional.fold(columns, (4, 3), (3, 2), (1, 2), (1, 0), (2, 1))
    yield Case("col2im", [columns], image, {"shape": [4, 3], **options})
    yield Case("col2im", [columns], channels_last(image), {"shape": [4, 3], **options, **LAST})
    cells = columns.reshape(2, 2, 6, 2, 1)
    yield from in_both_layouts("extract_patches", [x], cells.transpose(1, 2).flatten(1, 2), options)
    pixels = integers(1, 1, 4, count=255).byte()
    yield Case("extract_patches", [pixels], torch.cat([pixels[..., :-1], pixels[..., 1:]], 1), {"kernel": [2]})

    weights = reals(2, 3, 2)
    present = functional.unfold(torch.ones_like(x), (3, 2), (1, 2), (1, 0), (2, 1)).reshape(cells.shape)
    dilated = (cells + weights.reshape(2, 6, 1, 1) + present.log()).amax(2)
    yield from in_both_layouts("morphological_dilation", [x, weights], dilated, window)
    depthwise, pointwise, bias = reals(4, 1, 3, 2), reals(3, 4, 1, 1), reals(3)
    result = functional.conv2d(functional.conv2d(x, depthwise, None, (2, 1), (1, 0), (1, 2), 2), pointwise, bias)
    yield from in_both_layouts("separable_conv", [x, depthwise, pointwise, bias], result, window)


def filtered(x: Tensor, count: int, weight: Callable[[Tensor], Tensor]) -> Tensor:
    """TensorFlow's antialiased resizing of the last axis, as a matrix."""
    ratio = x.shape[-1] / count
    distances = (torch.arange(x.shape[-1])[:, None] + 0.5 - (torch.arange(count) + 0.5) * ratio) / max(ratio, 1)
    matrix = weight(distances.abs())
    return x @ (matrix / matrix.sum(0))


def mitchell(x: Tensor) -> Tensor:
    return torch.where(x < 1, 7 * x**3 - 12 * x**2 + 16 / 3, -7 / 3 * x**3 + 12 * x**2 - 20 * x + 32 / 3) * (x < 2) / 6


def linear_at(x: Tensor, places: Tensor) -> Tensor:
    size = x.shape[-1]
    return x @ (1 - (torch.arange(size)[:, None] - places.clamp(0, size - 1)).abs()).relu()


def resize_lines() -> Iterator[Case]:
    x = reals(2, 9)
    weights: dict[str, Callable[[Tensor], Tensor]] = {
        "lanczos3": lambda d: d.sinc() * (d / 3).sinc() * (d < 3),
        "lanczos5": lambda d: d.sinc() * (d / 5).sinc() * (d < 5),
        "gaussian": lambda d: (-(d**2) / (2 * 0.5**2)).exp() * (d < 1.5),
        "mitchell": mitchell,
    }
    for (mode, weight), count in zip(weights.items(), (4, 13, 4, 13), strict=True):
        options = {"sizes": [count], "mode": mode, "antialias": True, "exclude_outside": True}
        yield Case("resize", [x], filtered(x, count, weight), options)
    yield Case("resize", [x], x.repeat_interleave(4, 1).reshape(2, 4, 9).mean(2), {"sizes": [4], "mode": "area"})
    steps = torch.arange(6.0)
    nearest: dict[str, Callable[[float], int]] = {
        "half_down": lambda i: math.ceil(i - 0.5),
        "half_up": lambda i: int(i + 0.5),
        "ceil": math.ceil,
    }
    for rounding, choose in nearest.items():
        options = {"sizes": [6], "mode": "nearest", "coordinates": "asymmetric", "rounding": rounding}
        yield Case("resize", [x], x[:, [choose(1.5 * i) for i in range(6)]], options)
    yield Case("resize", [x], x[:, :1], {"sizes": [1], "coordinates": "pytorch_half_pixel"})

    scale = torch.tensor([0.75])
    centered = (steps + 0.5) / 0.75 - 0.5
    for coordinates, places in (
        ("half_pixel", centered),
        ("half_pixel_symmetric", centered + 4.5 * (1 - 6 / 6.75)),
        ("align_corners", steps * 8 / 5.75),
    ):
        yield Case(
            "resize", [x, scale], linear_at(x, places), {"sizes": [6], "given": "scales", "coordinates": coordinates}, 0
        )
    places = torch.linspace(0.25, 1.125, 6) * 8
    options = {"sizes": [6], "given": "region", "coordinates": "crop", "fill": 7.0}
    result = torch.where(places > 8, 7, linear_at(x[0], places))
    yield Case("resize", [x[0], torch.tensor([0.25, 1.125])], result, options, 0)


def resizing() -> Iterator[Case]:
    yield from resize_lines()
    x, sizes = reals(1, 2, 5, 3), [3, 7]
    yield from in_both_layouts("resize", [x], functional.interpolate(x, sizes, mode="bilinear"), {"sizes": sizes})
    modes: list[tuple[dict[str, Any], dict[str, Any]]] = [
        ({"mode": "bilinear", "align_corners": True}, {"coordinates": "align_corners"}),
        ({"mode": "bilinear", "antialias": True}, {"antialias": True, "exclude_outside": True}),
        ({"mode": "bicubic"}, {"mode": "cubic", "axes": [2, -1]}),
        (
            {"mode": "bicubic", "antialias": True},
            {"mode": "cubic", "antialias": True, "exclude_outside": True, "cubic_coefficient": -0.5},
        ),
        ({"mode": "nearest"}, {"mode": "nearest", "coordinates": "asymmetric", "rounding": "floor"}),
        ({"mode": "nearest-exact"}, {"mode": "nearest", "coordinates": "tf_half_pixel", "rounding": "floor"}),
        ({"mode": "area"}, {"mode": "adaptive"}),
    ]
    for theirs, ours in modes:
        yield Case("resize", [x], functional.interpolate(x, sizes, **theirs), {"sizes": sizes, **ours})
    volume = reals(1, 1, 2, 3, 2)
    yield Case(
        "resize", [volume], functional.interpolate(volume, [3, 2, 4], mode="trilinear"), {"sizes": [1, 1, 3, 2, 4]}
    )
    point, gradient = x.clone().requires_grad_(), reals(1, 2, 3, 7)
    pulled = torch.autograd.grad(functional.interpolate(point, sizes, mode="bicubic"), point, gradient)
    yield Case("resize_bp", [gradient], pulled, {"sizes": [5, 3], "mode": "cubic"})
    yield from in_both_layouts("upsample", [x], x.repeat_interleave(2, 3), {"factors": [1, 2]})
    labels = integers(1, 1, 2, 1, 2, count=1000).int()
    yield Case("upsample", [labels], functional.interpolate(labels.double(), scale_factor=2).int(), {"factors": [2]})


def weighted_rows() -> Iterator[Case]:
    indices, weights, table, result = integers(2, 3, 5, count=5) - 1, reals(2, 3, 5), reals(2, 4, 6), reals(2, 5, 6)
    chosen = (indices[..., None] == torch.arange(4)).double()
    yield Case("weighted_gather", [indices, weights, table], torch.einsum("btpr,btp,brl->bpl", chosen, weights, table))
    yield Case(
        "weighted_scatter",
        [indices, weights, result],
        torch.einsum("btpr,btp,bpl->brl", chosen, weights, result),
        {"rows": 4},
    )
    yield Case("gathered_dots", [indices, table, result], torch.einsum("btpr,brl,bpl->btp", chosen, table, result))


def sampling() -> Iterator[Case]:
    yield from weighted_rows()
    x, grid = reals(2, 2, 3, 4), reals(2, 2, 3, 2, low=-1.6, high=1.6)
    names = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
    for number, (mode, padding) in enumerate(itertools.product(names, ("zeros", "border", "reflection", "reflection"))):
        aligned = (number + number // 4) % 2 == 1
        options = {"mode": mode, "padding": padding, "align_corners": aligned}
        yield Case("grid_sample", [x, grid], functional.grid_sample(x, grid, names[mode], padding, aligned), options)
    volume, points = reals(1, 2, 2, 3, 2), reals(1, 2, 1, 2, 3, low=-1, high=1)
    yield from in_both_layouts(
        "grid_sample", [volume, points], functional.grid_sample(volume, points, align_corners=False), {}
    )
    scattered = torch.cat([grid.flatten(1, 2) * scale for scale in (1, 0.7, 0.3, -0.9, -0.6)], 1)
    places = [(scattered[..., 1 - axis] + 1) * (x.shape[2 + axis] - 1) / 2 for axis in (0, 1)]
    read = functional.grid_sample(x, scattered[:, None], align_corners=True)[:, :, 0]
    yield from in_both_layouts("read_bilinear", [x, *places], read, {})
    for theta, shape, aligned in ((reals(2, 2, 3), [2, 3], False), (reals(1, 3, 4), [2, 2, 3], True)):
        result = functional.affine_grid(theta, [len(theta), 1, *shape], aligned)
        yield Case("affine_grid", [theta], result, {"shape": shape, "align_corners": aligned})

    boxes = torch.tensor([[0.11, 0.07, 0.83, 0.92], [0.93, 0.21, 0.31, 1.23], [-0.19, 0.43, 0.62, 0.58]])
    owners = torch.tensor([1, 0, 1])
    lines = [
        torch.stack(
            torch.meshgrid(torch.linspace(box[1], box[3], 3), torch.linspace(box[0], box[2], 2), indexing="xy"), -1
        )
        for box in boxes
    ]
    grid = torch.stack(lines) * 2 - 1
    for mode in ("linear", "nearest"):
        crops = functional.grid_sample(x[owners], grid, names[mode], align_corners=True)
        filled = torch.where((grid.abs() > 1).any(-1)[:, None], 9, crops)
        yield from in_both_layouts(
            "crop_and_resize", [x, boxes, owners], filled, {"shape": [2, 3], "mode": mode, "fill": 9.0}
        )


def each_color(function: Callable[..., tuple[float, float, float]], x: Tensor) -> Tensor:
    return torch.tensor([function(*color) for color in x.tolist()])


def colors() -> Iterator[Case]:
    x = reals(12, 3, low=0.05, high=0.95)
    hsv = each_color(colorsys.rgb_to_hsv, x)
    yield Case("rgb_to_hsv", [x], hsv)
    yield Case("hsv_to_rgb", [x.T], each_color(colorsys.hsv_to_rgb, x).T, {"axis": 0})
    turned = each_color(lambda h, s, v: colorsys.hsv_to_rgb((h - 0.3) % 1, s, v), hsv)
    yield Case("adjust_hue", [x, torch.tensor(-0.3)], turned)
    deepened = each_color(lambda h, s, v: colorsys.hsv_to_rgb(h, min(1.4 * s, 1), v), hsv)
    yield Case("adjust_saturation", [x, torch.tensor(1.4)], deepened)
    image = reals(2, 2, 3, 2)
    for axis, others in ((-1, (1, 2)), (1, (2, 3))):
        yield Case(
            "adjust_contrast", [image, torch.tensor(1.5)], 1.5 * image - 0.5 * image.mean(others, True), {"axis": axis}
        )
    # TensorFlow's matrices.
    for space, matrix in {
        "yiq": [
            [0.299, 0.59590059, 0.2115],
            [0.587, -0.27455667, -0.52273617],
            [0.114, -0.32134392, 0.31119955],
        ],
        "yuv": [
            [0.299, -0.14714119, 0.61497538],
            [0.587, -0.28886916, -0.51496512],
            [0.114, 0.43601035, -0.10001026],
        ],
    }.items():
        yield Case(f"rgb_to_{space}", [x[:2]], x[:2] @ torch.tensor(matrix))
        yield Case(f"{space}_to_rgb", [x[:2]], x[:2] @ torch.tensor(matrix).inverse())


def boxes() -> Iterator[Case]:
    x = reals(2, 5, 4)
    yield Case("random_crop", [x, torch.tensor([0.6, 0.9])], x[:, 2:4, 1:], {"shape": [2, 3]})
    # Boxes 0 to 2 overlap by 9/11 or 2/3, and so do 3 and 4.
    corners = torch.tensor(
        [[0, 0, 1, 1], [1, 1.1, 0, 0.1], [0, -0.1, 1, 0.9], [0, 3, 1, 4], [0, 3.1, 1, 4.1], [5, 5, 6, 6]]
    )
    centers = torch.cat([(corners[:, :2] + corners[:, 2:]) / 2, torch.ones(6, 2)], 1)
    scores = torch.tensor([[0.9, 0.75, 0.6, 0.95, 0.5, 0.3], [0.1, 0.75, 0.6, 0.5, 0.5, 0.3]])
    for given, overlap, least, options, kept in (
        (corners, 0.5, 0.0, {}, [[3, 0, 5], [1, 3, 5]]),
        (centers, 0.7, 0.4, {"centers": True}, [[3, 0], [1, 2, 3]]),
        (corners, 0.9, 0.0, {"limit": 2}, [[3, 0], [1, 2]]),
    ):
        inputs = [given.expand(2, 6, 4), scores, torch.tensor(overlap), torch.tensor(least)]
        yield Case("non_max_suppression", inputs, torch.tensor([(row + [-1] * 6)[:6] for row in kept]), options, 0)


FAMILIES: dict[str, Callable[[], Iterator[Case]]] = {
    "composed_pooling": pooling,
    "patches": patches,
    "resizing": resizing,
    "sampling": sampling,
    "colors": colors,
    "boxes": boxes,
}
