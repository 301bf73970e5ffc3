"""Weighting each crop by how clean its target is."""

from torch import Tensor


def balanced(squares: Tensor, floor: float) -> Tensor:
    """floor * mean(log(1 + e / floor)), where e is each crop's mean squared error. `squares` is (crops, ...).

    Its gradient weights a crop by floor / (floor + e), and e is mostly the variance of the crop's target. As in
    weighted least squares, the optimum stays where it is, and the crops with the cleanest targets say most about it.
    """
    return floor * (squares.mean(tuple(range(1, squares.ndim))) / floor).log1p().mean()
