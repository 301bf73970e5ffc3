"""Clean photographs with synthetic noise: new noise for each training batch, and fixed noise for each test image."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError
from illposed.core.learner import generator
from illposed.n2n.data.datamodule import ImageData
from illposed.n2n.data.pairs import TEST, VALIDATION, BatchSpec, Pair, Pairs
from illposed.n2n.data.photos import Images, Photos
from illposed.n2n.data.streaming import PhotoStream
from illposed.n2n.data.windows import centre_window
from illposed.n2n.evaluation.examples import KnownExample, LazyExamples
from illposed.n2n.noise import NOISES, Noise
from illposed.n2n.task import Corruption, Task

VALIDATION_SIDE = 192  # validation comes out of the training budget, so it sees only the middle of each image


@dataclass(frozen=True)
class Corruptions:
    """How inputs and targets are corrupted. The fields are keys of `config.CorruptedConfig`, which describes them."""

    noise: Corruption = "gaussian"
    targets: Literal["noisy", "clean"] = "noisy"
    train_levels: list[float] | None = None
    test_level: float | None = None
    target_noise: Corruption | None = None
    target_levels: list[float] | None = None
    bandwidth: float = 1.0

    def of_inputs(self) -> Noise:
        noise = self._noise(self.noise, self.train_levels)
        return replace(noise, test_level=self.test_level or noise.test_level)

    def of_targets(self) -> Noise | None:
        if self.targets == "clean":
            return None
        kind = self.target_noise or self.noise
        return self._noise(kind, self.target_levels or (self.train_levels if kind == self.noise else None))

    def _noise(self, kind: Corruption, levels: list[float] | None) -> Noise:
        noise = replace(NOISES[kind], train_levels=(levels[0], levels[1])) if levels else NOISES[kind]
        if kind == "brown":
            return replace(noise, corrupt=functools.partial(noise.corrupt, bandwidth=self.bandwidth))  # type: ignore[call-arg]
        return noise


@dataclass(frozen=True)
class Capture:
    """A fixed budget of noisy shots. The fields are keys of `config.CaptureConfig`."""

    scenes: int
    shots: int
    side: int
    averaged: bool = False


class FreshPairs(Pairs):
    """New noise for every batch. With no `target_noise` the targets are clean, and the inputs are as they would be."""

    def __init__(self, images: list[Tensor] | PhotoStream, noise: Noise, target_noise: Noise | None) -> None:
        self.images, self.noise, self.target_noise = images, noise, target_noise
        self.device = torch.device("cpu")

    def to(self, device: torch.device, **options: bool) -> "FreshPairs":
        if device.type != "cuda":  # Apple's GPU has no Poisson sampler, so its pairs are made on the CPU
            return self
        images = self.images if isinstance(self.images, PhotoStream) else [image.to(device) for image in self.images]
        moved = FreshPairs(images, self.noise, self.target_noise)
        moved.device = device
        return moved

    def close(self) -> None:
        if isinstance(self.images, PhotoStream):
            self.images.close()

    def clean(self, spec: BatchSpec) -> Tensor:
        rng = spec.rng()
        pool = self.images.buffered(spec) if isinstance(self.images, PhotoStream) else self.images
        images = (_at_least(pool[index], spec.crop) for index in rng.integers(len(pool), size=spec.batch_size))
        crops = [image[spec.window(image.shape, rng)] for image in images]
        return spec.flipped(torch.stack(crops).to(self.device), rng) / 255

    def draw(self, spec: BatchSpec, model: Callable[[Tensor], Tensor]) -> Pair:
        clean = self.clean(spec)
        stream = spec.noise_generator(clean.device)
        of_inputs, of_targets = torch.rand(2, len(clean), 1, 1, 1, generator=stream, device=clean.device)  # levels
        inputs = self.noise.for_training(clean, of_inputs, stream)
        if not (noise := self.target_noise):
            return Pair(inputs, clean)
        return Pair(inputs, *noise.targets(clean, of_inputs if noise.shares_level else of_targets, stream))


class CapturedPairs(Pairs):
    """A fixed number of noisy shots of each of a fixed number of scenes. Their noise never changes."""

    def __init__(self, source: FreshPairs, capture: Capture, seed: int = 0) -> None:
        scenes, stream = source.clean(BatchSpec(capture.scenes, capture.side, key=(seed,))), generator(seed)
        self.shots = torch.stack([source.noise.for_testing(scenes, stream) for _ in range(capture.shots)], dim=1)
        self.averaged = capture.averaged

    def draw(self, spec: BatchSpec, model: Callable[[Tensor], Tensor]) -> Pair:
        if spec.crop > self.shots.shape[2]:
            raise UserError(f"The crops are larger than the scenes. Give data.side={spec.crop} or more.")
        rng, pairs = spec.rng(), []
        for scene in rng.integers(len(self.shots), size=spec.batch_size):
            shots = self.shots[scene][:, *spec.window(self.shots.shape[2:], rng)]
            first, second = rng.choice(len(shots), 2, replace=False)
            pair = (shots[0], shots[1:].mean(0)) if self.averaged else (shots[first], shots[second])
            pairs.append(torch.cat(pair, dim=-1))
        return Pair(*spec.flipped(torch.stack(pairs), rng).chunk(2, dim=-1))


def corrupted_data(
    photos: Photos,
    corruptions: Corruptions,
    seed: int = 0,
    test_side: int | None = None,
    capture: Capture | None = None,
) -> ImageData:
    """If the training images are all grey, so are the others and the model. With none, the data only test a model."""
    if photos.train and photos.train.is_grey:
        photos = photos.in_grey()
    noise, target_noise = corruptions.of_inputs(), corruptions.of_targets()
    notes = [*photos.notes, f"Images ({'grey' if photos.test.channels == 1 else 'colour'}): {photos.counts}"]
    pairs: Pairs | None = None
    levels = f"{noise.test_level:g} at test"
    if photos.train:
        pairs = fresh = FreshPairs(_pool(photos.train), noise, target_noise)
        trained = "{:g} to {:g}".format(*noise.train_levels)
        if capture:
            pairs, trained = CapturedPairs(fresh, capture, seed), f"{capture.scenes:,} scenes of {capture.shots} shots"
        targets = (corruptions.target_noise or "noisy") if target_noise else "clean"
        levels = f"{trained} in training, {levels}; {targets} targets"
    if not photos.train.is_loaded:
        notes.append("The training images are streamed from disk")
    return ImageData(
        Task(kind=corruptions.noise, channels=photos.test.channels, loss=target_noise.loss if target_noise else "l2"),
        pairs,
        _examples(photos.val, VALIDATION_SIDE, noise, (seed, VALIDATION)),
        _examples(photos.test, test_side, noise, (seed, TEST)),
        [*notes, Caveat("simulated", f"Noise: synthetic {corruptions.noise}, {levels}")],
        photos.history,
        photos.tested,
        reads_late=not photos.is_loaded,
    )


def _pool(images: Images) -> list[Tensor] | PhotoStream:
    return [torch.from_numpy(image) for image in images.values()] if images.is_loaded else PhotoStream(images)


def _examples(images: Images, side: int | None, noise: Noise, key: tuple[int, int]) -> LazyExamples:
    """Noise is drawn on the CPU from `data.seed`, so every model on every device is tested on the same images."""
    names = list(images)

    def make(index: int) -> KnownExample:
        clean = images[names[index]]
        clean = clean[centre_window(clean.shape, side)] if side else clean
        noisy = noise.for_testing(torch.tensor(clean)[None] / 255, generator(*key, index))
        return KnownExample(names[index], noisy[0].numpy(), clean)

    return LazyExamples(make, len(names))


def _at_least(image: Tensor, side: int) -> Tensor:
    """A photograph that is smaller than a crop is enlarged, as the authors do."""
    if min(image.shape[:2]) >= side:
        return image
    enlarged = torch.nn.functional.interpolate(image.permute(2, 0, 1)[None].float(), (side, side), mode="bicubic")
    return enlarged[0].permute(1, 2, 0).round().clamp(0, 255).byte()
