"""Reinhard's tone map with a gamma of 2.2, for arrays and tensors alike."""

from typing import Any

from torch import Tensor

GAMMA, BRIGHTEST = 2.2, 0.9999


def tone_mapped(linear: Any) -> Any:
    """T(v) = (v / (1 + v))^(1 / 2.2). The floor keeps its gradient finite."""
    linear = linear.clip(1e-8, None)
    return (linear / (1 + linear)) ** (1 / GAMMA)


def linear_again(mapped: Tensor) -> Tensor:
    """The inverse of the tone map. It is extended below 0 and above 1, so that every output has a gradient."""
    share = mapped.abs() ** GAMMA
    return mapped.sign() * share / (1 - share + (share - BRIGHTEST).relu().detach())
