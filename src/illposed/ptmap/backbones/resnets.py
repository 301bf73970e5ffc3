"""The backbones of the few-shot literature, as stages between which manifold mixup can act. Each ends in a ReLU."""

import itertools

from torch import Tensor, nn


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


def _normed(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
    return [_convolution(inputs, outputs, size, stride), nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    def __init__(self, body: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


def _resnet12(width: int) -> list[nn.Module]:
    """64-160-320-640 at a width of 64."""

    def stage(inputs: int, outputs: int) -> nn.Module:
        body = [*_normed(inputs, outputs), nn.LeakyReLU(0.1), *_normed(outputs, outputs), nn.LeakyReLU(0.1)]
        block = Residual([*body, *_normed(outputs, outputs)], _normed(inputs, outputs, 1))
        return nn.Sequential(block, nn.MaxPool2d(2), nn.ReLU())

    return list(itertools.starmap(stage, itertools.pairwise([3, width, width * 5 // 2, width * 5, width * 10])))


def _resnet18(width: int) -> list[nn.Module]:
    """With the stem for small images."""

    def block(inputs: int, outputs: int) -> nn.Module:
        stride = 1 + (inputs != outputs)
        body = [*_normed(inputs, outputs, 3, stride), nn.ReLU(), *_normed(outputs, outputs)]
        return nn.Sequential(Residual(body, _normed(inputs, outputs, 1, stride) if stride > 1 else []), nn.ReLU())

    widths = [width, width, 2 * width, 4 * width, 8 * width]
    stages = [nn.Sequential(block(a, b), block(b, b)) for a, b in itertools.pairwise(widths)]
    return [nn.Sequential(*_normed(3, width), nn.ReLU(), stages[0]), *stages[1:]]


def _wrn28(width: int) -> list[nn.Module]:
    """WRN-28-10 at a width of 64, pooled after a last norm and ReLU."""

    def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
        body = [nn.BatchNorm2d(inputs), nn.ReLU(), *_normed(inputs, outputs, 3, stride), nn.ReLU()]
        shortcut: list[nn.Module] = [_convolution(inputs, outputs, 1, stride)] if inputs != outputs else []
        return Residual([*body, _convolution(outputs, outputs)], shortcut)

    widths = [16, width * 5 // 2, width * 5, width * 10]
    first, second, third = (
        [block(a, b, stride), *(block(b, b) for _ in range(3))]
        for (a, b), stride in zip(itertools.pairwise(widths), (1, 2, 2), strict=True)
    )
    stages = ([_convolution(3, 16), *first], second, [*third, nn.BatchNorm2d(widths[-1]), nn.ReLU()])
    return [nn.Sequential(*stage) for stage in stages]


def mixed(batch: Tensor, share: float) -> Tensor:
    """Each item with the weight `share`, plus the item before it with the rest."""
    return batch.roll(1, 0).lerp(batch, share)


class ResNet(nn.Module):
    """`architecture` is resnet12, resnet18 or wrn28. A `width` of 64 gives each its published size."""

    def __init__(self, architecture: str, width: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            {"resnet12": _resnet12, "resnet18": _resnet18, "wrn28": _wrn28}[architecture](width)
        )
        self.outputs = width * (8 if architecture == "resnet18" else 10)

    def forward(self, images: Tensor, mix_before: int | None = None, share: float = 1.0) -> Tensor:
        """Features of (images, 3, height, width) in 0 to 1. For manifold mixup, the stage `mix_before` gets a mix."""
        x = 4 * images - 2
        for place, stage in enumerate(self.stages):
            x = stage(mixed(x, share) if place == mix_before else x)
        return x.mean((2, 3))
