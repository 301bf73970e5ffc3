"""Scores with no clean image: other exposures stand in for it, on pixels that training never saw as targets."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from illposed.core.errors import UserError
from illposed.core.io.images import read_picture
from illposed.core.learner import Scores
from illposed.n2n.bursts.burst import Burst
from illposed.n2n.data import Example, middle, spread
from illposed.n2n.metrics import estimated_errors
from illposed.n2n.predict import ImagePredictor
from illposed.n2n.restorer import Restorer

MOST_SCORED, MOST_REFERENCES, GROUPS, MOST_SIDE, MARGIN = 4, 15, 3, 1024, 8


class BurstExample(Example):
    def __init__(self, burst: Burst, is_test: bool, is_unseen: bool = False) -> None:
        self.name, self.burst, self.is_test, self.is_unseen = burst.name, burst, is_test, is_unseen
        self.reference = "the other exposures" if len(burst.frames) > 1 else "no reference"
        validated = burst.validated[0].stop - burst.validated[0].start
        self.window = middle(burst.shape, MOST_SIDE if is_test else validated + MARGIN)

    def scores(self, model: Restorer) -> Scores:
        scored = self.burst.held_out(self.window)[self.is_test] | self.is_unseen
        if len(self.burst.frames) == 1:
            scored = _quarters(scored)[0]
        elif (scored & (still := self.burst.moving[self.window] == 0)).any():
            scored &= still
        inputs, outputs, references = [], [], []
        for frame, others in self._trials():
            inputs.append(frame[scored])
            outputs.append(self._as_written(model.denoise(frame), model)[scored])
            references.append([other[scored] for other in others])
        before, after = 10 * np.log10(self.burst.peak**2 / estimated_errors(inputs, outputs, references))
        return {"item": [self.name], "psnr": [after], "input_psnr": [before]}

    def _as_written(self, output: np.ndarray, model: Restorer) -> np.ndarray:
        """In the files' own type. With few counts a pixel, whole numbers cost much of the gain."""
        scale, corner = self.burst.scale, (0, 0) if model.is_faithful else None
        return scale.down(scale.up(output, self.burst.frames[0].dtype, corner)) if self.is_test else output

    def _trials(self) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Some frames, each with one to three references whose noise is independent of it and of each other."""
        burst, count = self.burst, len(self.burst.frames)
        if count == 1:
            first, right, below, _ = _quarters(burst.frame(0, self.window))
            yield first, [right, below]
            return
        for place in spread(count, MOST_SCORED):
            others = sorted(range(count), key=lambda other: abs(other - place))[1 : 1 + MOST_REFERENCES]
            groups = filter(None, [others[start::GROUPS] for start in range(GROUPS)])
            yield burst.frame(place, self.window), [burst.mean_of(each, place, self.window) for each in groups]

    def views(self, model: Restorer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        burst = self.burst
        frame = burst.frame(0, self.window)
        reference = burst.targets[0][self.window] if len(burst.frames) > 1 else np.full_like(frame, np.nan)
        return frame, model.denoise(frame), reference


class CheckedExample(BurstExample):
    """The estimate, beside the truth: whole files, denoised as `predict` would, against a clean one."""

    def __init__(self, burst: Burst, is_unseen: bool, files: list[Path], clean: Path) -> None:
        super().__init__(burst, True, is_unseen)
        self.files, self.clean = files, _colours(clean)
        if (first := _colours(files[0])).shape[-3:] != self.clean.shape or first.dtype != self.clean.dtype:
            raise UserError(f"{clean} and {files[0]} differ in size or bit depth. Save them alike.")

    def scores(self, model: Restorer) -> Scores:
        estimate, clean = super().scores(model), self.clean
        white = 255 if clean.dtype == np.uint8 else self.burst.scale.span

        def truth(pixels: np.ndarray) -> float:
            return float(10 * np.log10(white**2 / max(np.square(pixels - clean.astype(float)).mean(), 1e-12)))

        frames = map(_colours, self.files)
        before, after = np.mean([(truth(x), truth(ImagePredictor(model).predict(x))) for x in frames], axis=0)
        gain = estimate["psnr"][0] - estimate["input_psnr"][0]
        return {"item": [self.name], "psnr": [after], "input_psnr": [before], "estimated_gain": [gain]}


def _colours(file: Path) -> np.ndarray:
    picture = read_picture(file)
    return picture.pixels[..., : picture.colours]


def _quarters(image: np.ndarray) -> list[np.ndarray]:
    height, width = (length // 2 * 2 for length in image.shape[:2])
    return [image[row:height:2, column:width:2] for row in (0, 1) for column in (0, 1)]
