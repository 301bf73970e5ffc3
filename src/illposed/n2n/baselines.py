"""The classical baseline, which learns nothing."""

import numpy as np
from skimage.restoration import denoise_nl_means

from illposed.n2n.config import NonLocalMeansConfig
from illposed.n2n.intensity import noise_level
from illposed.n2n.restorer import Restorer


class NonLocalMeans(Restorer):
    """scikit-image's (Buades et al. 2005), with one noise level for each image."""

    config: NonLocalMeansConfig

    def restore(self, image: np.ndarray) -> np.ndarray:
        config, image = self.config, image[..., : self.task.channels]
        if not (sigma := noise_level(image)):
            return image
        options = {"patch_size": config.patch, "patch_distance": config.distance, "channel_axis": -1}
        return denoise_nl_means(image, h=config.strength * sigma, sigma=sigma, **options).reshape(image.shape)
