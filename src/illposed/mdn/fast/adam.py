"""Adam for one flat parameter vector. Around the same kernel, `torch.optim.Adam` adds a fifth to a training step."""

from typing import Any

import torch
from torch import Tensor

NEGLIGIBLE = 1e-10


class FlatAdam(torch.optim.Optimizer):
    def __init__(self, flat: Tensor, lr: float, betas: tuple[float, float], eps: float) -> None:
        super().__init__([flat], {"lr": lr, "betas": betas, "eps": eps, "weight_decay": 0.0})
        self.flat = flat
        self.state[flat] = {
            "step": flat.new_zeros(()),
            "mean": torch.zeros_like(flat),
            "square": torch.zeros_like(flat),
        }

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        if closure:
            closure()
        flat, (group,), state = self.flat, self.param_groups, self.state[self.flat]
        assert flat.grad is not None
        state["step"] = state["step"].to(flat.device).add_(1)
        torch._fused_adam_(
            [flat], [flat.grad], [state["mean"]], [state["square"]], [], [state["step"]],
            lr=group["lr"], beta1=group["betas"][0], beta2=group["betas"][1], eps=group["eps"],
            weight_decay=group["weight_decay"], amsgrad=False, maximize=False,
        )  # fmt: skip

    step.hooked = True  # type: ignore[attr-defined]  # keeps PyTorch from wrapping it in a profiler's record

    def flush(self) -> None:
        """Decay drives unused weights towards denormal numbers, which are slow on a CPU: finish them off."""
        dead = self.flat.abs() < NEGLIGIBLE
        self.flat.masked_fill_(dead, 0)
        self.state[self.flat]["mean"].masked_fill_(dead, 0)
