"""What a model must know of its data. It is saved with the model."""

from typing import Literal

from illposed.core.protocol import Schema

Corruption = Literal["gaussian", "brown", "poisson", "bernoulli", "text", "impulse"]
Loss = Literal["l2", "l1", "l0", "relative"]


class Task(Schema):
    kind: Corruption | Literal["mri", "render", "burst"] = "gaussian"
    channels: int = 3
    guides: int = 0  # further input channels, such as albedo and normals
    loss: Loss = "l2"  # the one whose optimum these targets leave in place

    @property
    def has_unbiased_input(self) -> bool:
        """Whether the mean of a wide region of the input is that of the clean image, and well measured."""
        return self.kind in ("gaussian", "brown", "poisson", "burst")

    @property
    def has_varied_noise(self) -> bool:
        """Whether its level differs from crop to crop, with no outliers within one."""
        return self.kind in ("gaussian", "brown", "poisson")

    @property
    def replaces_pixels(self) -> bool:
        return self.kind in ("bernoulli", "text", "impulse")

    @property
    def is_oriented(self) -> bool:
        """Whether a rotated input would be unlike any that the model has seen, as letters and normals are."""
        return self.kind == "text" or bool(self.guides)
