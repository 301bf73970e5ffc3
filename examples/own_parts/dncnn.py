"""illposed run experiment=n2n model.network=dncnn.DnCNN model.loss=dncnn.charbonnier"""

from torch import nn


class DnCNN(nn.Sequential):  # Zhang et al. 2017: it predicts the noise, which is then taken away
    def __init__(self, in_channels, out_channels, depth=8, width=32):
        super().__init__(nn.Conv2d(in_channels, width, 3, padding=1), nn.ReLU())
        for _ in range(depth - 2):
            self.extend([nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()])
        self.append(nn.Conv2d(width, out_channels, 3, padding=1))

    def forward(self, images):
        noise = super().forward(images)
        return images[:, : noise.shape[1]] - noise


def charbonnier(output, target, epsilon=0.1):
    return ((output - target) ** 2 + epsilon**2).sqrt()
