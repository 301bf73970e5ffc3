"""Many small networks as one: in training, each layer of all members is a single batched matrix product.

The batch is the last axis throughout, so that work on a handful of targets or components is still vectorised.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

Layers = list[tuple[Tensor, Tensor]]  # weights (members, outputs, inputs) and biases (members, outputs, 1)
ACTIVATIONS: dict[str, tuple[Any, Any]] = {  # each, and its backward pass
    "relu": (torch.relu_, partial(torch.ops.aten.threshold_backward.grad_input, threshold=0)),
    "tanh": (torch.tanh_, torch.ops.aten.tanh_backward.grad_input),
}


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
        """From (members, inputs, batch) to (members, outputs, batch).

        On a CPU the members take turns, which keeps each in the cache.
        """
        layers = self.layers(self.flat)
        if not (x.is_cpu and x.numel()):
            return self._through(layers, x, lambda weight, given, bias: bias.baddbmm(weight, given))
        members = ([(weight[place], bias[place]) for weight, bias in layers] for place in range(len(x)))
        return torch.stack([self._through(own, given, _convolved) for own, given in zip(members, x, strict=True)])

    def _through(self, layers: Layers, x: Tensor, affine: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        *hidden, (weight, bias) = layers
        for inner, offset in hidden:
            x = ACTIVATIONS[self.activation][0](affine(inner, x, offset))
        return affine(weight, x, bias)


def _convolved(weight: Tensor, x: Tensor, bias: Tensor) -> Tensor:
    """weight @ x + bias. As a convolution it goes to oneDNN, which on AMD is up to twice as fast as MKL."""
    image = x.T.contiguous()[None, None].permute(0, 3, 1, 2)  # channels last
    return torch.conv2d(image, weight[..., None, None], bias[:, 0])[0, :, 0]


class Passes:
    """A network's passes over batches of one size, in memory that is used again, and so stays in the cache.

    Under a reduced `precision` they work on a rounded copy of the parameters, which themselves stay exact.
    """

    def __init__(self, network: BatchedMlp, batch: int, precision: torch.dtype | None = None) -> None:
        self.flat, (self.activate, self.through_activation) = network.flat, ACTIVATIONS[network.activation]
        self.flat.grad = torch.empty_like(self.flat)
        self.rounded, self.rounded_gradient = self.flat.to(precision), self.flat.grad.to(precision)
        self.layers, self.gradients = network.layers(self.rounded), network.layers(self.rounded_gradient)
        self.outputs = [bias.new_empty(*bias.shape[:2], batch) for _, bias in self.layers]
        self.scratch = torch.empty_like(self.outputs[0])

    def forward(self, x: Tensor) -> Tensor:
        self.rounded.copy_(self.flat)
        self.inputs = [x.to(self.rounded), *self.outputs[:-1]]
        for (weight, bias), given, output in zip(self.layers, self.inputs, self.outputs, strict=True):
            torch.bmm(weight, given, out=output).add_(bias)
            if output is not self.outputs[-1]:
                self.activate(output)
        return output.to(x)

    def backward(self, gradient: Tensor) -> None:
        """From the gradient at the output to `flat.grad`. Each hidden value is overwritten by its own gradient."""
        gradient = gradient.to(self.rounded)
        for place in reversed(range(len(self.layers))):
            given, (of_weight, of_bias) = self.inputs[place], self.gradients[place]
            torch.bmm(gradient, given.mT, out=of_weight)
            torch.sum(gradient, 2, keepdim=True, out=of_bias)
            if place:
                torch.bmm(self.layers[place][0].mT, gradient, out=self.scratch)
                gradient = self.through_activation(self.scratch, given, grad_input=given)
        assert self.flat.grad is not None
        self.flat.grad.copy_(self.rounded_gradient)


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
