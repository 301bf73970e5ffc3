"""Adam for one flat parameter vector. Around the same kernel, `torch.optim.Adam` adds a fifth to a training step."""

from typing import Any

import torch
from torch import Tensor

EPSILON = 1e-7  # Keras's, which the authors use
NEGLIGIBLE = 1e-10


class FlatAdam(torch.optim.Optimizer):
    def __init__(self, flat: Tensor, learning_rate: float, weight_decay: float = 0.0) -> None:
        super().__init__([flat], {"lr": learning_rate, "weight_decay": weight_decay})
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
            lr=group["lr"], beta1=0.9, beta2=0.999, weight_decay=group["weight_decay"], eps=EPSILON,
            amsgrad=False, maximize=False,
        )  # fmt: skip

    step.hooked = True  # type: ignore[attr-defined]  # keeps PyTorch from wrapping it in a profiler's record

    def flush(self) -> None:
        """Decay drives unused weights towards denormal numbers, which are slow on a CPU: finish them off."""
        dead = self.flat.abs() < NEGLIGIBLE
        self.flat.masked_fill_(dead, 0)
        self.state[self.flat]["mean"].masked_fill_(dead, 0)
