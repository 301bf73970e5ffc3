import numpy as np
import pytest
from scipy.ndimage import gaussian_filter


@pytest.fixture
def draws():
    return np.random.default_rng(0)


@pytest.fixture
def cells(draws):
    """Makes a clean synthetic specimen, in photons."""

    def make(side=128):
        shapes = gaussian_filter(draws.normal(size=(side, side)), 4) > 0.02
        return 8 + 50 * gaussian_filter(shapes.astype(float), 1.2)

    return make
