"""The data module: features on the device, and batches of episodes that index them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from illposed.core.learner import Data
from illposed.ptmap.data.episodes import Episodes, Sampler
from illposed.ptmap.data.features import Labelled


class EpisodeLoader:
    """Each batch is the whole feature matrix, and some episodes that index it."""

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
    """Test and validation episodes, and the base classes: a classifier takes their statistics, and a backbone trains.

    `origin` says which backbone makes the features, if they come from images. Its "backbone" is None for raw pixels.
    """

    test: EpisodeLoader
    val: EpisodeLoader | None
    reads_late = False  # images are read late, but each is then checked against the digest that it had

    def __init__(
        self, test: Sampler, val: Sampler | None = None, base: Labelled | None = None, notes: Sequence[str] = ()
    ) -> None:
        self.base, spec = base, test.spec
        self.origin: dict[str, Any] = {}
        notes = [*notes, f"Test: {spec.episodes:,} {spec.ways}-way {spec.shots}-shot episodes from {test.summary}"]
        if val:
            notes.append(f"Validation: {val.spec.ways} ways from {val.summary}")
        self._base_notes = [f"Base: {len(base.labels):,} items of {base.source}"] if base else []
        super().__init__(None, EpisodeLoader(val) if val else None, EpisodeLoader(test), [*notes, *self._base_notes])

    def drop_base(self) -> None:
        self.base, self.notes = None, [note for note in self.notes if note not in self._base_notes]

    @property
    def holds_pixels(self) -> bool:
        return "backbone" in self.origin and self.origin["backbone"] is None

    def setup(self, stage: Any) -> None:
        assert self.trainer is not None
        if stage == "fit" and self.base:
            arrays = self.base.features("cpu"), np.unique(self.base.labels, return_inverse=True)[1]
            self.train = tuple(map(torch.from_numpy, arrays))
            self.test.load(self.trainer.strategy.root_device)  # a broken image must not wait until training is over
        if batches := self.test if stage == "test" else self.val:
            batches.load(self.trainer.strategy.root_device)
