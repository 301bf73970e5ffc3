"""The paper's U-Net, and a small residual one that learns faster.

Both take (batch, channels, height, width) on about [-0.5, 0.5], with sides that are multiples of `multiple`. An
output pixel depends on no input more than `reach` pixels away.
"""

import itertools

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d, pixel_shuffle

from illposed.n2n.config import PAPER_MULTIPLE


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _normal(layer: nn.Conv2d, nonlinearity: str) -> nn.Conv2d:
    assert layer.bias is not None
    nn.init.kaiming_normal_(layer.weight, nonlinearity=nonlinearity)  # type: ignore[arg-type]
    nn.init.zeros_(layer.bias)
    return layer


def _zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _stage(*widths: int) -> nn.Sequential:
    pairs = (
        (_normal(_convolution(*pair), "relu"), nn.LeakyReLU(0.1, inplace=True)) for pair in itertools.pairwise(widths)
    )
    return nn.Sequential(*itertools.chain.from_iterable(pairs))


class PaperUNet(nn.Module):
    """Lehtinen et al. 2018, table 2. Skips are taken after pooling, and the outermost is the input itself."""

    multiple, reach = PAPER_MULTIPLE, 158

    def __init__(self, inputs: int = 3, outputs: int = 3) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([_stage(inputs, 48, 48), *(_stage(48, 48) for _ in range(4))])
        self.bottom = _stage(48, 48)
        self.decoder = nn.ModuleList(
            [_stage(96, 96, 96), *(_stage(144, 96, 96) for _ in range(3)), _stage(96 + inputs, 64, 32)]
        )
        self.output = _normal(_convolution(32, outputs), "linear")

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.encoder:
            skips.append(x)
            x = max_pool2d(stage(x), 2)
        x = self.bottom(x)
        for stage in self.decoder:
            x = stage(torch.cat([interpolate(x, scale_factor=2.0), skips.pop()], dim=1))
        return self.output(x)


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(_convolution(width, width), nn.ReLU(inplace=True), _zeroed(_convolution(width, width)))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class ResidualUNet(nn.Module):
    """Starts as the identity and learns a correction. `widths` has an entry for each resolution."""

    GAIN = 4.0  # brings photographs to about unit variance

    def __init__(self, channels: int, widths: list[int]) -> None:
        super().__init__()
        self.multiple = 2 ** (len(widths) - 1)
        self.reach = 8 * self.multiple
        self.input = _convolution(channels, widths[0])
        self.encoder = nn.ModuleList(map(_Residual, widths[:-1]))
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in itertools.pairwise(widths))
        self.bottom = _Residual(widths[-1])
        self.up = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1) for coarse, fine in itertools.pairwise(widths[::-1]))
        self.decoder = nn.ModuleList(map(_Residual, widths[-2::-1]))
        self.output = _zeroed(_convolution(widths[0], channels))

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.input(image * self.GAIN), []
        for block, down in zip(self.encoder, self.down, strict=True):
            skips.append(block(x))
            x = down(skips[-1])
        x = self.bottom(x)
        for up, block in zip(self.up, self.decoder, strict=True):
            x = block(pixel_shuffle(up(x), 2) + skips.pop())
        return image + self.output(x) / self.GAIN
