"""Full-size models with random weights, for full_size.py."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from exported import Residual, conv


class Projected(nn.Module):
    """A residual block whose shortcut changes the size."""

    def __init__(self, body: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.body(x) + self.shortcut(x)
        return result


def pooled_classes(channels: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)]


def resnet18() -> nn.Module:
    layers = [*conv(3, 64, 7, stride=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // inputs
        body = [*conv(inputs, width, 3, stride), nn.ReLU(), *conv(width, width, 3)]
        layers += [Residual(*body) if stride == 1 else Projected(body, conv(inputs, width, 1, stride)), nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers, *pooled_classes(inputs))


def mobilenet_v2() -> nn.Module:
    layers = [*conv(3, 32, 3, stride=2), nn.ReLU6(), *conv(32, 32, 3, groups=32), nn.ReLU6(), *conv(32, 16, 1)]
    inputs = 16
    for width, blocks, first_stride in ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)):
        for block in range(blocks):
            wide, stride = 6 * inputs, 1 if block else first_stride
            body = [*conv(inputs, wide, 1), nn.ReLU6(), *conv(wide, wide, 3, stride, wide), nn.ReLU6()]
            layers.append((Residual if block else nn.Sequential)(*body, *conv(wide, width, 1)))
            inputs = width
    return nn.Sequential(*layers, *conv(inputs, 1280, 1), nn.ReLU6(), *pooled_classes(1280))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.inputs, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        q, k, v = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in self.inputs(x).chunk(3, -1))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        result: Tensor = self.out(mixed.transpose(1, 2).reshape(x.shape))
        return result


def encoder(layers: int, width: int, heads: int, causal: bool) -> list[nn.Module]:
    blocks: list[nn.Module] = []
    for _ in range(layers):
        blocks.append(Residual(nn.LayerNorm(width), Attention(width, heads, causal)))
        blocks.append(
            Residual(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        )
    return [*blocks, nn.LayerNorm(width)]


class Positions(nn.Module):
    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(length, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table


class Rearrange(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def vit() -> nn.Module:
    patches = [nn.Conv2d(3, 192, 16, 16), Rearrange(lambda x: x.flatten(2).transpose(1, 2)), Positions(196, 192)]
    return nn.Sequential(*patches, *encoder(6, 192, 3, False), Rearrange(lambda x: x.mean(1)), nn.Linear(192, 1000))


def gpt() -> nn.Module:
    layers = [nn.Embedding(4096, 256), Positions(256, 256), *encoder(4, 256, 4, True), nn.Linear(256, 4096)]
    return nn.Sequential(*layers, Rearrange(lambda x: x.flatten(0, 1)))


def long_attention() -> nn.Module:
    layers = [Residual(nn.LayerNorm(256), Attention(256, 4, True)), nn.Linear(256, 16)]
    return nn.Sequential(*layers, Rearrange(lambda x: x.flatten(0, 1)))


@dataclass(frozen=True)
class Model:
    build: Callable[[], nn.Module]
    # The shape of a training batch. Inference takes its first sample.
    batch: tuple[int, ...]
    # If it is not 0, the inputs are tokens below it.
    vocabulary: int = 0


MODELS = {
    "resnet18": Model(resnet18, (8, 3, 224, 224)),
    "mobilenet_v2": Model(mobilenet_v2, (8, 3, 224, 224)),
    "vit": Model(vit, (8, 3, 224, 224)),
    "gpt": Model(gpt, (4, 256), vocabulary=4096),
    "long_attention": Model(long_attention, (1, 3000, 256)),
}
