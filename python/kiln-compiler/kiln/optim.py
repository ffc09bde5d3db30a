"""The optimisers of `kiln.compile_training`, with the formulas and defaults of `torch.optim`."""

from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

__all__ = ["LAMB", "SGD", "Adam", "AdamW", "Adamax", "Optimizer"]


@dataclass(frozen=True)
class SGD:
    lr: float = 1e-3
    momentum: float = 0
    _: KW_ONLY
    weight_decay: float = 0
    nesterov: bool = False


@dataclass(frozen=True)
class Adam:
    """Weight decay is added to the gradient."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0


@dataclass(frozen=True)
class AdamW:
    """Weight decay is applied to the weight itself."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 1e-2


@dataclass(frozen=True)
class Adamax:
    lr: float = 2e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0


@dataclass(frozen=True)
class LAMB:
    """AdamW, with each tensor's step scaled to its norm, or to `max_weight_norm` if that is less."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-6
    weight_decay: float = 1e-2
    max_weight_norm: float | None = None


Optimizer: TypeAlias = SGD | Adam | AdamW | Adamax | LAMB
