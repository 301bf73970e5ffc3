"""Each loss is least at one statistic of the targets, and so ignores any corruption that leaves that in place."""

from torch import Tensor

from illposed.n2n.task import Loss

DARKEST = 0.01


def pixel_losses(loss: Loss, output: Tensor, target: Tensor, power: float = 0.0, epsilon: float = 1e-8) -> Tensor:
    """As in Lehtinen et al. 2018.

    l2        (f - y)^2                     the mean
    l1        |f - y|                       the median
    l0        (|f - y| + epsilon)^power     the mode, as the power falls from 2 to 0
    relative  (f - y)^2 / (f + 0.01)^2      the mean, of a high dynamic range
    """
    error = output - target
    match loss:
        case "l2":
            return error.square()
        case "l1":
            return error.abs()
        case "l0":
            return (error.abs() + epsilon) ** power
        case "relative":  # a gradient through the denominator would bias it
            return (error / (output.detach().abs() + DARKEST)).square()


def balanced(squares: Tensor, floor: float) -> Tensor:
    """The mean logarithm of each crop's squared error, to which `floor` is added.

    Its gradient weights a crop by the inverse of that error, which is mostly its target's variance. As in weighted
    least squares the optimum stays, and the crops with the cleanest targets say most about it.
    """
    return floor * (squares.flatten(1).mean(1) / floor).log1p().mean()


def falling_power(spent: float, end: float = 0.0) -> float:
    return 2 + (end - 2) * spent
