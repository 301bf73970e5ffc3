"""Learning-rate schedules that follow the share of the budget that is spent, be it steps or time."""

import math
from dataclasses import dataclass
from typing import Literal

from illposed.n2n.module import ramp_down

Ramp = Literal["cosine_squared", "linear", "gaussian"]


@dataclass(frozen=True)
class Schedule:
    """The factor on the learning rate. It rises over the share `warmup`, and falls over the last share `rampdown`.

    The authors' ramps are `cosine_squared` for photographs and `gaussian` for MRI.
    """

    warmup: float = 0.0
    rampdown: float = 0.3
    ramp: Ramp = "cosine_squared"

    def __call__(self, progress: float) -> float:
        return self._rise(progress) * self._fall(progress)

    def beta1(self, progress: float) -> float:
        """The `gaussian` ramp lowers Adam's momentum along with its rate, from 0.9 to 0.5."""
        return 0.5 + 0.4 * self._fall(progress)

    def _rise(self, progress: float) -> float:
        risen = min(1.0, progress / self.warmup) if self.warmup else 1.0
        return math.exp(-5 * (1 - risen) ** 2) if self.ramp == "gaussian" else min(1.0, 0.01 + risen)

    def _fall(self, progress: float) -> float:
        if self.ramp == "cosine_squared":
            return ramp_down(progress, self.rampdown)
        left = min(1.0, (1 - progress) / self.rampdown)
        return left if self.ramp == "linear" else math.exp(-7.5 * (1 - left) ** 2)
