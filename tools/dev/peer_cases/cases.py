"""What the families of cases share."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor


@dataclass
class Case:
    """One row of the op table. Derivatives up to `order` are checked against finite differences."""

    op: str
    inputs: list[Tensor]
    outputs: Any
    attributes: dict[str, Any] = field(default_factory=dict)
    order: int = 2


def reals(*shape: int, low: float = -2, high: float = 2) -> Tensor:
    """Draws with few digits, whose last keeps them off the round numbers at which kinks lie."""
    draws = torch.rand(shape) * (high - low) + low
    return ((draws * 1000).floor() * 10 + 3) / 10000


def integers(*shape: int, count: int) -> Tensor:
    return torch.randint(count, shape)


def channels_last(image: Tensor) -> Tensor:
    return image.movedim(1, -1)
