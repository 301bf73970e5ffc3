from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
from PIL import Image
from scipy.ndimage import gaussian_filter

from illposed.core.fitting import fit, recipe
from illposed.n2n.config import ImagesConfig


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


@pytest.fixture
def photos(outputs):
    """Writes a folder of small photographs, each of which is decided by its number."""

    def write(folder, numbers, grey=False, size=(40, 52)):
        Path(folder).mkdir()
        for number in numbers:
            coarse = np.random.default_rng(number).integers(256, size=(4, 4) if grey else (4, 4, 3), dtype=np.uint8)
            Image.fromarray(coarse).resize(size).save(f"{folder}/{number}.png")
        return Path(folder).absolute()

    return write


class Watch(pl.Callback):
    """Notes each step's loss, and the inputs and learning rates that it had."""

    def __init__(self):
        self.losses, self.inputs, self.rates = [], [], []

    def on_train_start(self, trainer, module):
        def note(module, arguments):
            if module.training:
                self.inputs.append(arguments[0].clone())

        module.register_forward_pre_hook(note)

    def on_train_batch_end(self, trainer, module, outputs, *batch):
        self.losses.append(outputs["loss"].item())

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.rates.append([group["lr"] for group in optimizer.param_groups])


@pytest.fixture
def train(photos):
    """Trains a small n2n/best, with the keys given, and returns it with a `Watch` of its steps."""
    folder = photos("training", range(100, 110))

    def run(data=None, trainer=None, steps=4, **keys):
        watch, trainer = Watch(), dict(trainer or {})
        trainer["callbacks"] = [watch, *trainer.get("callbacks", [])]
        model = recipe("n2n/best", **{"widths": [4, 4], "crop": 16, "batch_size": 2} | keys)
        return fit(model, data or ImagesConfig(path=folder), max_steps=steps, accelerator="cpu", **trainer), watch

    return run
