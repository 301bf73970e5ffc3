"""The built-in network's forward and backward passes, and the gradient of a diagonal mixture, written out by hand."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from illposed.mdn.mixture import split_head
from illposed.mdn.network import ACTIVATIONS, BatchedMlp

ACTIVATION_GRADIENTS: dict[str, Any] = {
    "relu": partial(torch.ops.aten.threshold_backward.grad_input, threshold=0),
    "tanh": torch.ops.aten.tanh_backward.grad_input,
}


class Passes:
    """A network's passes over batches of one size, in memory that is used again, and so stays in the cache.

    Under a reduced `precision` they work on a rounded copy of the parameters, which themselves stay exact.
    """

    def __init__(self, network: BatchedMlp, batch: int, precision: torch.dtype | None = None) -> None:
        self.flat, self.activate = network.flat, ACTIVATIONS[network.activation]
        self.through_activation = ACTIVATION_GRADIENTS[network.activation]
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


def diagonal_gradient(head: Tensor, y: Tensor, floor: float) -> Tensor:
    """The gradient of each row's -`DiagonalMixture.log_prob` at the head, in closed form (Bishop 1994)."""
    targets = y.shape[1]
    if targets == 1:  # never NaN: a row with no target is no training row
        logits, means, roots = head.chunk(3, dim=1)
    else:
        logits, means, roots = split_head(head, head.shape[1] // (1 + 2 * targets), targets)
        seen, y = ~y.isnan().unsqueeze(1), y.nan_to_num(0.0).unsqueeze(1)
    error, precision = means - y, roots.square().add_(floor).reciprocal_()
    pull = error * precision
    surprise = error.mul_(pull)
    evidence = precision.log().sub_(surprise)
    posterior = logits.add(evidence if targets == 1 else evidence.mul_(seen).sum(2), alpha=0.5).softmax(1)
    share = posterior if targets == 1 else posterior.unsqueeze(2) * seen
    widening = precision.mul_(roots).mul_(share)
    rest = (pull.mul_(share), widening.addcmul(widening, surprise, value=-1))
    return torch.cat([logits.softmax(1).sub_(posterior), *(part.flatten(1, -2) for part in rest)], dim=1)
