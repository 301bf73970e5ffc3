"""Monte Carlo renders: two of a scene, from different seeds, are a noisy pair."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, listing
from illposed.core.learner import Scores
from illposed.core.progress import progress
from illposed.n2n.data import ImageData, KnownExample, Made, Pair, Pairs, Request, middle
from illposed.n2n.exr import find_renders, read_render
from illposed.n2n.metrics import estimated_errors
from illposed.n2n.restorer import Restorer
from illposed.n2n.shelf import Shelf, Stored
from illposed.n2n.task import Task
from illposed.n2n.tones import tone_mapped

MOST_VALIDATION, VALIDATION_SIDE = 4, 192


class Scene:
    def __init__(self, name: str, files: list[Path], shelf: Shelf) -> None:
        known = [file for file in files if file.stem.lower() == "reference"]
        self.name, self.renders = name, [shelf.put(read_render(file)) for file in files if file not in known]
        self.reference = shelf.put(read_render(known[0], guided=False)) if known else None
        if len(self.renders) < 2 or len({each.shape[:2] for each in filter(None, [*self.renders, self.reference])}) > 1:
            raise UserError(f"{files[0].parent} needs two or more renders of one size, from different seeds.")
        if np.array_equal(self.renders[0][..., :3], self.renders[1][..., :3]):
            raise UserError(f"Two renders in {files[0].parent} are identical. Give each its own seed.")


class RenderPairs(Pairs):
    """Never flipped, which would belie the normals."""

    def __init__(self, scenes: list[Scene], channels: int, clean_targets: bool) -> None:
        self.scenes, self.channels, self.clean_targets = scenes, channels, clean_targets

    def draw(self, request: Request, model: Callable[[Tensor], Tensor]) -> Pair:
        choices, pairs = request.choices(), []
        for place in choices.integers(len(self.scenes), size=request.count):
            scene = self.scenes[place]
            first, second = (scene.renders[each] for each in choices.choice(len(scene.renders), 2, replace=False))
            target: Stored = scene.reference if self.clean_targets and scene.reference else second
            window = request.window(first.shape, choices)
            pairs.append(request.filled(first[window][..., : self.channels], target[window][..., :3]))
        return Pair(*torch.stack(pairs).split([self.channels, 3, 1], dim=-1))


class UnknownExample(KnownExample):
    """Scored against a second render. Tone mapping darkens a noisy reference, so this is rough."""

    reference = "a second render"

    def scores(self, model: Restorer) -> Scores:
        first, output, second = self._compared(model)
        before, after = -10 * np.log10(estimated_errors([first], [output], [[second]]))
        return {"item": [self.name], "psnr": [after], "input_psnr": [before]}


def render_data(path: Path, targets: Literal["noisy", "clean"], seed: int, notes: list[str]) -> ImageData:
    """Scenes with a reference are held out first."""
    shelf, files = Shelf(), find_renders(path)
    folders = itertools.groupby(sorted(files, key=lambda file: file.parent), lambda file: file.parent)
    scenes = [Scene(at.relative_to(path).as_posix(), list(own), shelf) for at, own in progress(folders, "renders")]
    if len(scenes) < 3:
        raise UserError(f"{path} needs three or more folders, each with two .exr renders of one scene.")
    scenes = [scenes[place] for place in np.random.default_rng(seed).permutation(len(scenes))]
    known = [scene for scene in scenes if scene.reference]
    held = (known if len(known) >= 2 else scenes)[: max(2, len(scenes) // 6)]
    train, validating = [scene for scene in scenes if scene not in held], min(MOST_VALIDATION, max(1, len(held) // 4))
    if targets == "clean" and not all(scene.reference for scene in train):
        raise UserError("Clean targets need a reference.exr in every scene.")
    channels = min(render.shape[-1] for scene in scenes for render in scene.renders)
    is_known = all(scene.reference for scene in held)

    caveats = []
    if not is_known:
        caveats.append(Caveat("estimated", "Estimated PSNR: roughly, from second renders, for want of reference.exr"))
    trained_on = {render.digest for scene in train for render in scene.renders}
    if copies := [scene.name for scene in held if trained_on.intersection(each.digest for each in scene.renders)]:
        caveats.append(Caveat("overlap", f"Overlap: training scenes repeat the held-out {listing(copies, most=3)}"))

    def examples(part: list[Scene], side: int) -> Made:
        def make(place: int) -> KnownExample:
            scene = part[place]
            window, clean = middle(scene.renders[0].shape, side), (is_known and scene.reference) or scene.renders[1]
            images = scene.renders[0][window][..., :channels], clean[window][..., :3]
            return (KnownExample if is_known else UnknownExample)(scene.name, *images, tone_mapped)

        return Made(make, len(part))

    return ImageData(
        Task(kind="render", guides=channels - 3, loss="relative"),
        RenderPairs(train, channels, targets == "clean"),
        examples(held[:validating], VALIDATION_SIDE),
        examples(held[validating:], 2**16),
        [
            *notes,
            f"Renders, {'with' if channels > 3 else 'without'} albedo and normals: {len(train):,} scenes train, "
            f"{validating} validation, {len(held) - validating:,} test; {targets} targets",
            *caveats,
        ],
    )
