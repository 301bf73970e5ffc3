"""The losses of Lehtinen et al. 2018. Each gives a loss for every value of the output f and the target y.

Each is least at one statistic of the targets, and so ignores any corruption that leaves that statistic in place.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]


def l2(output: Tensor, target: Tensor) -> Tensor:
    """(f - y)^2 is least at the mean, so it suits any noise of zero mean."""
    return (output - target).square()


def l1(output: Tensor, target: Tensor) -> Tensor:
    """|f - y| is least at the median, so it suits outliers in up to half of the targets."""
    return (output - target).abs()


@dataclass
class AnnealedL0:
    """(|f - y| + epsilon)^power tends to be least at the mode as the power falls from 2 to 0.

    That suits outliers in most of the targets. The power reaches `end` after the share `fall` of training.
    """

    end: float = 0.0
    fall: float = 1.0
    epsilon: float = 1e-8
    power: float = 2.0

    def anneal(self, progress: float) -> None:
        self.power = 2 + (self.end - 2) * min(1.0, progress / self.fall)

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        return ((output - target).abs() + self.epsilon) ** self.power


def relative_l2(output: Tensor, target: Tensor) -> Tensor:
    """(f - y)^2 / (f + 0.01)^2 is least at the mean too, and keeps the bright pixels of a render from dominating.

    A gradient through the denominator would move that optimum, so there is none.
    """
    return ((output - target) / (output.detach().abs() + 0.01)).square()


def named_loss(name: str, l0: AnnealedL0) -> Loss:
    losses: dict[str, Loss] = {"l2": l2, "l1": l1, "l0": l0, "relative": relative_l2}
    return losses[name]
