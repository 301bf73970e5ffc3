"""CAREamics' default Noise2Noise, on one fixed noisy pair of each photograph, which is how it takes its data."""

import json
import sys
import tempfile
import time

import numpy as np
import torch
from careamics import CAREamist
from careamics.config import create_n2n_config
from lightning.pytorch import Callback

POINTS = 8


class Clock(Callback):
    """Ends training on time, and now and then scores the validation images, which does not count as training time."""

    def __init__(self, seconds, score):
        self.seconds, self.score, self.curve, self.spent = seconds, score, [], 0.0

    def on_train_start(self, trainer, module):
        self.last = time.perf_counter()

    def on_train_batch_end(self, trainer, module, *batch):
        self.spent += time.perf_counter() - self.last
        if self.spent >= self.seconds * (len(self.curve) + 1) / POINTS:
            self.curve.append([self.spent, self.score(module.eval(), "val")])
            module.train()
        trainer.should_stop, self.last = self.spent >= self.seconds, time.perf_counter()


def main(file, seconds):
    arrays, draws = np.load(file), np.random.default_rng(0)

    def part(name):
        return [arrays[key] for key in arrays if key.startswith(name)]

    def noisy(images):
        return [(x / 255 + draws.normal(0, draws.uniform(0, 50) / 255, x.shape)).astype(np.float32) for x in images]

    inputs, targets = noisy(part("train")), noisy(part("train"))
    mean, spread = (
        np.mean([x.mean((0, 1)) for x in inputs], 0),
        np.std(np.vstack([x.reshape(-1, 3) for x in inputs]), 0),
    )

    @torch.no_grad()
    def score(module, name):
        found = []
        for image, clean in zip(part(f"noisy {name}"), part(f"clean {name}"), strict=True):
            output = module(torch.from_numpy((image - mean) / spread).permute(2, 0, 1)[None])[0].permute(1, 2, 0)
            error = np.rint((output.numpy() * spread + mean).clip(0, 1) * 255) - clean
            found.append(10 * np.log10(255**2 / np.square(error).mean()))
        return float(np.mean(found))

    options = {"data_type": "array", "axes": "YXC", "patch_size": (64, 64), "batch_size": 8, "num_epochs": 10_000}
    config = create_n2n_config(experiment_name="peer", n_channels_in=3, n_channels_out=3, **options)
    given = {"input_means": mean, "input_stds": spread, "target_means": mean, "target_stds": spread}
    for name, values in given.items():  # so that scoring can undo what training did
        config.data_config.normalization.__dict__[name] = values.tolist()
    with tempfile.TemporaryDirectory() as folder:
        peer = CAREamist(
            config, work_dir=folder, callbacks=[clock := Clock(float(seconds), score)], enable_progress_bar=False
        )
        peer.train(train_data=inputs, train_data_target=targets)
        print(json.dumps({"compute": clock.spent, "score": score(peer.model.eval(), "test"), "curve": clock.curve}))


if __name__ == "__main__":
    main(*sys.argv[1:])
