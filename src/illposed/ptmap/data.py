"""The data module: features on the device, and batches of episodes that index them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from illposed.core.learner import Data
from illposed.ptmap.episodes import Episodes, Sampler
from illposed.ptmap.features import Labelled


class EpisodeBatches:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.features = torch.empty(0)

    def load(self, device: torch.device) -> None:
        if not len(self.features) or self.features.device != device:
            self.features = torch.from_numpy(self.sampler.labelled.features(str(device))).to(device)

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[tuple[Tensor, Episodes]]:
        return ((self.features, episodes) for episodes in self.sampler)


class EpisodeData(Data):
    test: EpisodeBatches
    val: EpisodeBatches | None
    reads_late = False  # images are, but each is then checked against the digest that it had

    def __init__(
        self, test: Sampler, val: Sampler | None = None, base: Labelled | None = None, notes: Sequence[str] = ()
    ) -> None:
        self.base, config = base, test.config
        self.origin = config.model_dump(include={"backbone", "image_size"})
        notes = [
            *notes,
            f"Test: {config.episodes:,} {config.ways}-way {config.shots}-shot episodes from {test.summary}",
        ]
        notes += [f"Validation: {val.config.ways} ways from {val.summary}"] if val else []
        notes += [f"Base: {len(base.labels):,} items of {base.source}"] if base else []
        super().__init__(None, EpisodeBatches(val) if val else None, EpisodeBatches(test), notes)

    def setup(self, stage: Any) -> None:
        assert self.trainer is not None
        if stage == "fit" and self.base:
            arrays = self.base.features("cpu"), np.unique(self.base.labels, return_inverse=True)[1]
            self.train = tuple(map(torch.from_numpy, arrays))
            self.test.load(self.trainer.strategy.root_device)  # a broken image must not wait until training is over
        if batches := self.test if stage == "test" else self.val:
            batches.load(self.trainer.strategy.root_device)
