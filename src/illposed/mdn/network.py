"""Many small networks as one: each layer of all members is a single batched matrix product.

The batch is the last axis throughout, so that work on a handful of targets or components is still vectorised.
"""

import itertools
import math

import torch
from torch import Tensor, nn

Layers = list[tuple[Tensor, Tensor]]  # weights (members, outputs, inputs) and biases (members, outputs, 1)


class BatchedMlp(nn.Module):
    """Independent networks with Glorot-uniform weights and zero biases.

    The products are so small that autograd's bookkeeping would cost as much again, so the backward pass is written
    out, and all parameters lie in one vector for the optimiser: each layer's weights, then its biases.
    """

    def __init__(self, members: int, sizes: list[int], generator: torch.Generator, activation: str) -> None:
        super().__init__()
        self.activation, self.sizes = activation, sizes
        self.shapes = [
            (members, outputs, width) for inputs, outputs in itertools.pairwise(sizes) for width in (inputs, 1)
        ]
        self.flat = nn.Parameter(torch.zeros(sum(map(math.prod, self.shapes))))
        for weight, _ in self.layers(self.flat.detach()):
            bound = math.sqrt(6 / (weight.shape[1] + weight.shape[2]))
            weight.uniform_(-bound, bound, generator=generator)

    def layers(self, flat: Tensor) -> Layers:
        """Views of the parameters, or of their gradient."""
        pieces = flat.split([math.prod(shape) for shape in self.shapes])
        views = [piece.view(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))

    def forward(self, x: Tensor) -> Tensor:
        """From (members, inputs, batch) to (members, outputs, batch)."""
        return propagate(self.layers(self.flat), x, self.activation)[-1]


def propagate(layers: Layers, x: Tensor, activation: str) -> list[Tensor]:
    """The input of each layer, and last the output."""
    values, activate = [x], torch.relu_ if activation == "relu" else torch.tanh_
    for weight, bias in layers:
        value = torch.bmm(weight, values[-1]).add_(bias)
        values.append(activate(value) if len(values) < len(layers) else value)
    return values


def backpropagate(layers: Layers, values: list[Tensor], gradient: Tensor, into: Layers, activation: str) -> None:
    """From the gradient at the output to that of each weight and bias."""
    for place in reversed(range(len(layers))):
        torch.bmm(gradient, values[place].mT, out=into[place][0])
        torch.sum(gradient, 2, keepdim=True, out=into[place][1])
        if place:
            gradient = torch.bmm(layers[place][0].mT, gradient)
            if activation == "relu":
                torch.ops.aten.threshold_backward.grad_input(gradient, values[place], 0, grad_input=gradient)
            else:
                gradient.mul_(1 - values[place].square())


class Scaler(nn.Module):
    """(value - centre) / spread, with each member's own centre and spread."""

    centre: Tensor
    spread: Tensor

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(members, width, 1))
        self.register_buffer("spread", torch.ones(members, width, 1))

    def fit_quartiles(self, member: int, values: Tensor) -> None:
        """The median goes to 0 and the interquartile range to 1."""
        lower, median, upper = values.cpu().quantile(torch.tensor([0.25, 0.5, 0.75]), dim=0)
        self._set(member, median, upper - lower)

    def fit_range(self, member: int, values: Tensor) -> None:
        """The values that are present go to [-1, 1]."""
        low, high = values.cpu().nanquantile(torch.tensor([0.0, 1.0]), dim=0)
        self._set(member, (low + high) / 2, (high - low) / 2)

    def _set(self, member: int, centre: Tensor, spread: Tensor) -> None:
        # A bag may hold one value of a column, or none. Values arrive in standard units, so 0 and 1 serve then.
        self.centre[member, :, 0] = centre.nan_to_num(0.0)
        self.spread[member, :, 0] = torch.where(spread > 0, spread, 1.0)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.spread

    def inverse(self, scaled: Tensor) -> Tensor:
        return scaled * self.spread + self.centre
