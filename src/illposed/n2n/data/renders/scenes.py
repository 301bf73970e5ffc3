"""From a folder of rendered scenes to pairs and examples."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, listing
from illposed.core.learner import Scores
from illposed.core.progress import progress
from illposed.n2n.data.datamodule import ImageData
from illposed.n2n.data.frame_cache import CachedFrame, FrameCache
from illposed.n2n.data.pairs import BatchSpec, Pair, Pairs
from illposed.n2n.data.renders.exr import find_renders, read_render
from illposed.n2n.data.windows import centre_window
from illposed.n2n.evaluation.examples import KnownExample, LazyExamples, one_row
from illposed.n2n.evaluation.metrics import estimated_errors
from illposed.n2n.evaluation.overlap import History, Tested
from illposed.n2n.inference.restorer import Restorer
from illposed.n2n.task import Task
from illposed.n2n.tones import tone_mapped

MOST_VALIDATION, VALIDATION_SIDE = 4, 192
TRUTH_NEEDS = "a reference.exr in each held-out scene"


class Scene:
    """One folder: two or more noisy renders, and perhaps a reference. They are read when they are first needed."""

    def __init__(self, name: str, files: list[Path], cache: FrameCache) -> None:
        self.name, self.folder, self.cache = name, files[0].parent, cache
        self.references = [file for file in files if file.stem.lower() == "reference"]
        self.noisy_files = [file for file in files if file not in self.references]

    @cached_property
    def reference(self) -> CachedFrame | None:
        return self.cache.put(read_render(self.references[0], guided=False)) if self.references else None

    @cached_property
    def renders(self) -> list[CachedFrame]:
        renders = [self.cache.put(read_render(file)) for file in self.noisy_files]
        if len(renders) < 2 or len({each.shape[:2] for each in filter(None, [*renders, self.reference])}) > 1:
            raise UserError(f"{self.folder} needs two or more renders of one size, from different seeds.")
        if np.array_equal(renders[0][..., :3], renders[1][..., :3]):
            raise UserError(f"Two renders in {self.folder} are identical. Give each its own seed.")
        return renders

    @cached_property
    def digests(self) -> list[str]:
        return [render.digest for render in self.renders]


class RenderPairs(Pairs):
    """One render against another. They are never flipped, which would contradict their normals."""

    def __init__(self, scenes: list[Scene], channels: int, clean_targets: bool) -> None:
        self.scenes, self.channels, self.clean_targets = scenes, channels, clean_targets

    def draw(self, spec: BatchSpec, model: Callable[[Tensor], Tensor]) -> Pair:
        rng, pairs = spec.rng(), []
        for index in rng.integers(len(self.scenes), size=spec.batch_size):
            scene = self.scenes[index]
            first, second = (scene.renders[each] for each in rng.choice(len(scene.renders), 2, replace=False))
            target = scene.reference if self.clean_targets and scene.reference else second
            window = spec.window(first.shape, rng)
            pairs.append(spec.padded(first[window][..., : self.channels], target[window][..., :3]))
        return Pair(*torch.stack(pairs).split([self.channels, 3, 1], dim=-1))


class SecondRenderExample(KnownExample):
    """Scored against a second noisy render. Tone mapping darkens a noisy reference, so this is rough."""

    reference = "a second render"

    def scores(self, model: Restorer) -> Scores:
        first, output, second = self._compared(model)
        before, after = -10 * np.log10(estimated_errors([first], [output], [[second]]))
        return one_row(self.name, psnr=after, input_psnr=before)


def render_data(
    path: Path, targets: Literal["noisy", "clean"] = "noisy", seed: int = 0, notes: Sequence[str] = ()
) -> ImageData:
    scenes = _scenes(path)
    channels = _common_channels(scenes)
    train, val, test = _split(path, scenes, seed)
    if targets == "clean" and not all(scene.references for scene in train):
        raise UserError("Clean targets need a reference.exr in every scene.")
    is_known = all(scene.references for scene in val + test)
    counts = f"{len(train):,} scenes train, {len(val)} validation, {len(test):,} test; {targets} targets"
    notes = [*notes, *_notes(channels, counts, is_known)]
    trained_on = {digest for scene in train for digest in scene.digests}
    if copies := [scene.name for scene in val + test if trained_on.intersection(scene.digests)]:
        notes.append(Caveat("overlap", f"Overlap: training scenes repeat the held-out {listing(copies, most=3)}"))
    return ImageData(
        Task(kind="render", guides=channels - 3, loss="relative"),
        RenderPairs(train, channels, targets == "clean"),
        _examples(val, channels, is_known, VALIDATION_SIDE),
        _examples(test, channels, is_known),
        notes,
        History(sorted(trained_on)),
        Tested({scene.name: scene.digests for scene in test}),
        truth_needs=None if is_known else TRUTH_NEEDS,
    )


def render_test_data(path: Path, task: Task, split_seed: int | None, notes: Sequence[str] = ()) -> ImageData:
    """To test a model of `task` on the scenes that `split_seed` holds out or, with None, on every scene."""
    scenes = _scenes(path)
    _, val, test = ([], [], scenes) if split_seed is None else _split(path, scenes, split_seed)
    channels, is_known = task.channels + task.guides, all(scene.references for scene in val + test)
    if _common_channels(test) < channels:
        raise UserError(f"{path} lacks the albedo and normals that this model was trained with. Render them too.")
    notes = [*notes, *_notes(channels, f"{len(test):,} scenes test", is_known)]
    tested = Tested({scene.name: scene.digests for scene in test})
    examples, truth_needs = _examples(test, channels, is_known), None if is_known else TRUTH_NEEDS
    return ImageData(task, None, [], examples, notes, tested=tested, truth_needs=truth_needs)


def _scenes(path: Path) -> list[Scene]:
    cache, files = FrameCache(), sorted(find_renders(path), key=lambda file: file.parent)
    if not path.is_dir():
        raise UserError(f"{path} is one file. Give a folder that has a subfolder of renders for each scene.")
    folders = itertools.groupby(files, lambda file: file.parent)
    return [Scene(folder.relative_to(path).as_posix(), list(own), cache) for folder, own in folders]


def _common_channels(scenes: list[Scene]) -> int:
    """Reads every scene. The guides are used only if all of them have both."""
    return min(render.shape[-1] for scene in progress(scenes, "renders") for render in scene.renders)


def _split(path: Path, scenes: list[Scene], seed: int) -> tuple[list[Scene], list[Scene], list[Scene]]:
    """Into training, validation and test. A sixth is held out, from those with a reference if there are two."""
    if len(scenes) < 3:
        raise UserError(f"{path} needs three or more folders, each with two .exr renders of one scene.")
    scenes = [scenes[index] for index in np.random.default_rng(seed).permutation(len(scenes))]
    known = [scene for scene in scenes if scene.references]
    held = (known if len(known) >= 2 else scenes)[: max(2, len(scenes) // 6)]
    validating = min(MOST_VALIDATION, max(1, len(held) // 4))
    return [scene for scene in scenes if scene not in held], held[:validating], held[validating:]


def _notes(channels: int, counts: str, is_known: bool) -> list[str]:
    notes = [f"Renders, {'with' if channels > 3 else 'without'} albedo and normals: {counts}"]
    if not is_known:
        notes.append(Caveat("estimated", "Estimated PSNR: roughly, from second renders, for want of reference.exr"))
    return notes


def _examples(scenes: list[Scene], channels: int, is_known: bool, side: int | None = None) -> LazyExamples:
    def make(index: int) -> KnownExample:
        scene = scenes[index]
        noisy, reference = scene.renders[0], scene.reference if is_known and scene.reference else scene.renders[1]
        window = centre_window(noisy.shape, side or max(noisy.shape))
        images = noisy[window][..., :channels], reference[window][..., :3]
        return (KnownExample if is_known else SecondRenderExample)(scene.name, *images, tone_mapped)

    return LazyExamples(make, len(scenes))
