"""Your own network for the MDN: illposed run experiment=mdn model.network=trunk.Trunk"""

from torch import nn


class Trunk(nn.Sequential):
    """From (batch, in_features) to the (batch, out_features) numbers that describe a mixture."""

    def __init__(self, in_features: int, out_features: int, width: int = 64, depth: int = 2, dropout: float = 0.1):
        layers = []
        for inputs in [in_features] + [width] * (depth - 1):
            layers += [nn.Linear(inputs, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(dropout)]
        super().__init__(*layers, nn.Linear(width, out_features))
