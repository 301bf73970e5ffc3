"""A base for parts whose size the training rows decide."""

from typing import Any

import torch
from torch import nn


class Arrays(nn.Module):
    """Its buffers start empty, and take the shape of whatever is fitted or loaded."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.empty(0))
        self.register_load_state_dict_pre_hook(_resize)


def _resize(module: nn.Module, state: dict[str, torch.Tensor], prefix: str, *context: Any) -> None:
    for name, buffer in module.named_buffers(recurse=False):
        setattr(module, name, buffer.new_empty(state[prefix + name].shape))


def squared_distances(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """(queries, points), as one matrix product."""

    def padded(rows: torch.Tensor, factor: float, order: int) -> torch.Tensor:
        square = rows.square().sum(1, keepdim=True)
        return torch.cat([factor * rows, *(square, torch.ones_like(square))[::order]], dim=1)

    return padded(queries, -2, 1) @ padded(points, 1, -1).T
