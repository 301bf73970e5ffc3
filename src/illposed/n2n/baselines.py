"""The classical baseline, which learns nothing."""

import numpy as np
from skimage.restoration import denoise_nl_means

from illposed.n2n.inference.intensity import noise_level
from illposed.n2n.inference.restorer import Restorer
from illposed.n2n.task import Task


class NonLocalMeans(Restorer):
    """scikit-image's non-local means (Buades et al. 2005), with one noise level estimated for each image."""

    def __init__(self, task: Task, patch: int = 5, distance: int = 6, strength: float = 0.8) -> None:
        super().__init__()
        self.task, self.patch, self.distance, self.strength = task, patch, distance, strength

    def restore(self, image: np.ndarray) -> np.ndarray:
        image = image[..., : self.task.channels]
        if not (sigma := noise_level(image)):
            return image
        options = {"patch_size": self.patch, "patch_distance": self.distance, "channel_axis": -1}
        return denoise_nl_means(image, h=self.strength * sigma, sigma=sigma, **options).reshape(image.shape)
