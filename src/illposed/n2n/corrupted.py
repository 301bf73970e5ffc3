"""Clean photographs, cut and corrupted on the device; and test images with fixed noise."""

import functools
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError
from illposed.core.learner import generator
from illposed.n2n.config import CaptureConfig, CorruptedConfig
from illposed.n2n.data import TEST, VALIDATION, ImageData, KnownExample, Made, Pair, Pairs, Request, middle
from illposed.n2n.noise import NOISES, Noise
from illposed.n2n.photos import Named, Photos
from illposed.n2n.task import Corruption, Task

VALIDATION_SIDE = 192  # validation comes out of the training budget, so it sees only the middle of each image


class FreshPairs(Pairs):
    """New noise at every step. Clean targets leave the crops and the inputs as they would be."""

    def __init__(self, images: list[Tensor], noise: Noise, target_noise: Noise | None) -> None:
        self.images, self.noise, self.target_noise = images, noise, target_noise

    def to(self, device: torch.device, **options: bool) -> "FreshPairs":
        if device.type != "cuda":  # Apple's GPU has no Poisson sampler, so its pairs are made on the CPU
            return self
        return FreshPairs([image.to(device) for image in self.images], self.noise, self.target_noise)

    def clean(self, request: Request) -> Tensor:
        choices = request.choices()
        places = choices.integers(len(self.images), size=request.count)
        images = (_at_least(self.images[each], request.side) for each in places)
        crops = [image[request.window(image.shape, choices)] for image in images]
        return request.flipped(torch.stack(crops), choices) / 255

    def draw(self, request: Request, model: Callable[[Tensor], Tensor]) -> Pair:
        clean = self.clean(request)
        stream = request.noise(clean.device)
        places = torch.rand(2, len(clean), 1, 1, 1, generator=stream, device=clean.device)
        inputs = self.noise.for_training(clean, places[0], stream)
        if not (noise := self.target_noise):
            return Pair(inputs, clean)
        return Pair(inputs, *noise.targets(clean, places[0 if noise.level_of_pair else 1], stream))


class CapturedPairs(Pairs):
    """So many scenes of so many shots each, whose noise never changes."""

    def __init__(self, config: CaptureConfig, source: FreshPairs) -> None:
        scenes, stream = source.clean(Request(config.scenes, config.side, key=(config.seed,))), generator(config.seed)
        self.shots = torch.stack([source.noise.for_testing(scenes, stream) for _ in range(config.shots)], dim=1)
        self.averaged = config.averaged

    def draw(self, request: Request, model: Callable[[Tensor], Tensor]) -> Pair:
        if request.side > self.shots.shape[2]:
            raise UserError(f"The crops are larger than the scenes. Give data.side={request.side} or more.")
        choices, pairs = request.choices(), []
        for scene in choices.integers(len(self.shots), size=request.count):
            shots = self.shots[scene][:, *request.window(self.shots.shape[2:], choices)]
            first, second = choices.choice(len(shots), 2, replace=False)
            pair = (shots[0], shots[1:].mean(0)) if self.averaged else (shots[first], shots[second])
            pairs.append(torch.cat(pair, dim=-1))
        return Pair(*request.flipped(torch.stack(pairs), choices).chunk(2, dim=-1))


def corrupted_data(config: CorruptedConfig, photos: Photos) -> ImageData:
    noise = _noise(config, config.noise, config.train_levels)
    noise = replace(noise, test_level=config.test_level or noise.test_level)
    kind = config.target_noise or config.noise
    target_noise = _noise(config, kind, config.target_levels or (config.train_levels if kind == config.noise else None))
    is_grey = all((image == image[..., :1]).all() for image in photos.train.values())
    photos, is_clean = photos.in_grey() if is_grey else photos, config.targets == "clean"
    images = [torch.from_numpy(image) for image in photos.train.values()]
    fresh = FreshPairs(images, noise, None if is_clean else target_noise)
    pairs: Pairs = fresh
    levels = "{:g} to {:g}".format(*noise.train_levels)
    targets = "clean" if is_clean else config.target_noise or "noisy"
    if isinstance(config, CaptureConfig):
        pairs, levels = CapturedPairs(config, fresh), f"{config.scenes:,} scenes of {config.shots} shots"
    levels += f" in training, {noise.test_level:g} at test"
    return ImageData(
        Task(kind=config.noise, channels=1 if is_grey else 3, loss="l2" if is_clean else target_noise.loss),
        pairs,
        _examples(photos.val, VALIDATION_SIDE, noise, (config.seed, VALIDATION)),
        _examples(photos.test, config.test_side, noise, (config.seed, TEST)),
        [
            *photos.notes,
            f"Images ({'grey' if is_grey else 'colour'}): {photos.counts}",
            Caveat("simulated", f"Noise: synthetic {config.noise}, {levels}; {targets} targets"),
        ],
    )


def _noise(config: CorruptedConfig, kind: Corruption, levels: list[float] | None) -> Noise:
    noise = replace(NOISES[kind], train_levels=(levels[0], levels[1])) if levels else NOISES[kind]
    corrupt = functools.partial(noise.corrupt, bandwidth=config.bandwidth)  # type: ignore[call-arg]
    return replace(noise, corrupt=corrupt) if kind == "brown" else noise


def _examples(photos: Named, side: int | None, noise: Noise, key: tuple[int, int]) -> Made:
    """Noise is drawn on the CPU from `data.seed`, so every model on every device is tested on the same images."""

    def make(place: int) -> KnownExample:
        name, clean = list(photos.items())[place]
        clean = clean[middle(clean.shape, side)] if side else clean
        noisy = noise.for_testing(torch.tensor(clean)[None] / 255, generator(*key, place))
        return KnownExample(name, noisy[0].numpy(), clean)

    return Made(make, len(photos))


def _at_least(image: Tensor, side: int) -> Tensor:
    """A photograph that is smaller than a crop is enlarged, as the authors do."""
    if min(image.shape[:2]) >= side:
        return image
    enlarged = torch.nn.functional.interpolate(image.permute(2, 0, 1)[None].float(), (side, side), mode="bicubic")
    return enlarged[0].permute(1, 2, 0).round().clamp(0, 255).byte()
