"""What a Noise2Noise run can be told. The defaults are the authors' released recipe."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError
from illposed.core.io.files import image_files
from illposed.core.memory import Sizes
from illposed.core.protocol import DataConfig, Input, Method, ModelConfig, Share, TrainedModelConfig
from illposed.n2n.datasets import BSD300, IXI, KODAK, SET14
from illposed.n2n.metrics import metrics
from illposed.n2n.task import Corruption, Loss, Task

if TYPE_CHECKING:
    from illposed.core.learner import Data
    from illposed.n2n.data import ImageData
    from illposed.n2n.photos import Photos
    from illposed.n2n.predict import ImagePredictor
    from illposed.n2n.restorer import Restorer
    from illposed.n2n.theory import Estimates

PAPER_MULTIPLE = 32
Levels = Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=2)]
Targets = Literal["noisy", "clean"]


def _load(folder: Path) -> ImagePredictor:
    from illposed.n2n.predict import ImagePredictor

    return ImagePredictor.load(folder)


METHOD = Method("n2n", metrics, _load, predict_arguments="NOISY_FOLDER -o denoised")


class ImageFilesConfig(DataConfig):
    method: ClassVar[Method] = METHOD

    def files(self, path: Path) -> list[Path]:
        return image_files(path)

    def photos(self) -> Photos:
        from illposed.n2n.photos import read_folders

        inputs = self.inputs()
        return read_folders(inputs["path"], inputs.get("test_path"), self.seed)


class CorruptedConfig(ImageFilesConfig):
    """Clean photographs, to be corrupted. A level is sigma of 255, Poisson's lambda, or a share of the pixels."""

    noise: Corruption = "gaussian"
    targets: Targets = "noisy"
    train_levels: Levels | None = None
    test_level: PositiveFloat | None = None
    target_noise: Corruption | None = None
    target_levels: Levels | None = None
    test_side: PositiveInt | None = None
    bandwidth: Annotated[float, Field(gt=0, le=32)] = 1.0

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        given = [(self.noise, [*(self.train_levels or []), self.test_level or 0])]
        for noise, levels in [*given, (self.target_noise or self.noise, self.target_levels or [0.0])]:
            if max(levels) > (most := {"bernoulli": 1, "impulse": 1, "text": 0.7}.get(noise, max(levels))):
                raise ValueError(f"a level of {noise} is a share of the pixels, from 0 to {most}")
        return self

    def build(self) -> ImageData:
        from illposed.n2n.corrupted import corrupted_data

        return corrupted_data(self, self.photos())


class ImagesConfig(CorruptedConfig):
    path: Input
    test_path: Input | None = None


class KodakConfig(CorruptedConfig):
    """Trains on BSD300's training images."""

    test_set: Literal["kodak", "bsd300", "set14"] = "kodak"

    def moves_split(self, key: str) -> bool:
        return key in ("seed", "test_set")

    def inputs(self) -> dict[str, Path]:
        tested = (
            BSD300.folder() / "test"
            if self.test_set == "bsd300"
            else {"kodak": KODAK, "set14": SET14}[self.test_set].folder()
        )
        return {"path": BSD300.folder() / "train", "test_path": tested}


class CaptureConfig(KodakConfig):
    """A fixed number of noisy shots, at the test level, of scenes that are cut from the photographs."""

    scenes: PositiveInt = 100
    shots: Annotated[int, Field(ge=2)] = 20
    side: PositiveInt = 256
    averaged: bool = False

    def memory(self) -> float:
        return 2 * 12 * self.scenes * self.shots * self.side**2  # colour, in float32, and copied once

    @model_validator(mode="after")
    def _check_shots(self) -> Self:
        changed = self.targets == "clean" or self.target_noise or self.target_levels or self.train_levels
        if changed or not Task(kind=self.noise).has_unbiased_input:
            raise ValueError(
                "every shot has Gaussian, brown or Poisson noise of data.test_level, as input or as target"
            )
        return self


class BundledConfig(CorruptedConfig):
    embedded: ClassVar[bool] = True

    def photos(self) -> Photos:
        from illposed.n2n.photos import bundled

        return bundled()


class MriConfig(ImageFilesConfig):
    """Slices, to be undersampled: the user's, or else IXI's."""

    path: Input | None = None
    test_path: Input | None = None
    targets: Targets = "noisy"

    def inputs(self) -> dict[str, Path]:
        return (
            super().inputs()
            if self.path
            else {"path": IXI.folder() / "train", "test_path": self.test_path or IXI.folder() / "test"}
        )

    def build(self) -> ImageData:
        from illposed.n2n.mri import mri_data

        return mri_data(self, self.photos())


def _check_axes(axes: str) -> str:
    axes = axes.upper()
    if not {"Y", "X"} <= set(axes) <= set("TZCYXS") or len(set(axes)) < len(axes):
        raise ValueError("write each axis once, as in TZCYX: Y and X, and any of T, Z, C and S (red, green and blue)")
    return axes


class BurstsConfig(ImageFilesConfig):
    path: Input
    axes: Annotated[str, AfterValidator(_check_axes)] | None = None
    test_path: Input | None = None
    clean_path: Input | None = None
    neighbours: bool = False

    def moves_split(self, key: str) -> bool:
        return key != "neighbours"

    def build(self) -> ImageData:
        from illposed.n2n.bursts.data import burst_data

        return burst_data(self)


class RendersConfig(DataConfig):
    method: ClassVar[Method] = METHOD

    path: Input
    targets: Targets = "noisy"

    def build(self) -> ImageData:
        from illposed.n2n.renders import render_data

        return render_data(self.path, self.targets, self.seed, [])


class RoomsConfig(DataConfig):
    """Rooms that are path-traced on first use. Those with a reference are held out."""

    method: ClassVar[Method] = METHOD

    scenes: PositiveInt = 100
    references: Annotated[int, Field(ge=2)] = 8
    side: Annotated[int, Field(ge=16)] = 96
    samples: PositiveInt = 4
    reference_samples: PositiveInt = 512

    def moves_split(self, key: str) -> bool:
        return key in ("seed", "scenes", "references")

    def memory(self) -> float:
        return 200 * self.side**2

    def build(self) -> ImageData:
        from illposed.n2n.rendering import rendered
        from illposed.n2n.renders import render_data

        paths = f"Simulated rooms: {self.samples} paths a pixel, and {self.reference_samples:,} in the references"
        return render_data(rendered(self), "noisy", self.seed, [Caveat("simulated", paths)])


class TheoryConfig(DataConfig):
    method: ClassVar[Method] = METHOD

    def build(self) -> Data:
        from illposed.n2n.theory import theory_data

        return theory_data(self.seed)


class RestorerConfig(ModelConfig):
    method: ClassVar[Method] = METHOD
    kind: ClassVar[str]

    @abstractmethod
    def for_task(self, task: Task, seed: int = 0) -> Restorer: ...

    def build(self, data: Any, seed: int) -> Restorer:
        if not hasattr(data, "task"):
            raise UserError("These data hold no images. Start from experiment=n2n/theory.")
        return self.for_task(data.task, seed)


class DenoiserConfig(RestorerConfig, TrainedModelConfig):
    kind: ClassVar[str] = "network"
    trains_in_bfloat16: ClassVar[bool] = True
    trains_in_parallel: ClassVar[bool] = True

    steps: PositiveInt = 300_000
    network: Literal["paper", "red30", "residual"] = "paper"
    widths: Annotated[list[PositiveInt], Field(min_length=2)] | None = None
    blocks: list[NonNegativeInt] | None = None
    bias: bool = False
    crop: PositiveInt = 256
    batch_size: PositiveInt = 4
    flips: bool = False
    loss: Loss | Literal["auto"] = "auto"
    balance: PositiveFloat | None = None
    l0_end: Annotated[float, Field(ge=0, le=2)] = 0.0
    l0_fall: Annotated[float, Field(gt=0, le=1)] = 1.0
    l0_epsilon: PositiveFloat = 1e-8
    tone_map: Literal["none", "input", "both"] = "input"
    learning_rate: PositiveFloat = 3e-4
    muon: PositiveFloat | None = None
    muon_decay: NonNegativeFloat = 0.0
    warmup: Share = 0.0
    rampdown: Annotated[float, Field(gt=0, le=1)] = 0.3
    ramp: Literal["cosine_squared", "linear", "gaussian"] = "cosine_squared"
    gradient_clip: PositiveFloat | None = None
    views: Literal[1, 2, 4] = 1
    faithful: bool = False

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        is_residual = self.network == "residual"
        if (self.widths is not None) != is_residual or (not is_residual and (self.blocks or self.muon)):
            raise ValueError("the residual network needs model.widths; no other takes that, model.blocks or model.muon")
        if self.widths and self.blocks and len(self.blocks) != 2 * len(self.widths) - 1:
            raise ValueError(f"model.blocks needs {2 * len(self.widths) - 1} entries, down and back up, or null")
        multiple = 2 ** (len(self.widths) - 1) if self.widths else PAPER_MULTIPLE if self.network == "paper" else 1
        if self.crop % multiple:
            raise ValueError(f"model.crop must be a multiple of {multiple} for this network")
        return self

    def memory(self, sizes: Sizes) -> float:
        """The maps that a batch keeps for its backward pass, and the weights with their optimiser's state."""
        maps, weights = {"paper": 700.0, "red30": 4200.0}.get(self.network, 0.0), 0  # maps, for each pixel of a crop
        widths = self.widths or []
        levels = [*range(len(widths)), *reversed(range(len(widths) - 1))]
        for level, blocks in zip(levels, self.blocks or [1] * len(levels), strict=True):
            maps += (2 + 2 * blocks) * widths[level] / 4**level
            weights += (4 + 18 * blocks) * widths[level] ** 2
        return 4 * (self.batch_size * self.crop**2 * (maps + 30) + 5 * weights)

    def for_task(self, task: Task, seed: int = 0) -> Restorer:
        from illposed.n2n.module import Denoiser

        return Denoiser(self, task, seed)


class NonLocalMeansConfig(RestorerConfig):
    kind: ClassVar[str] = "non-local means"

    patch: PositiveInt = 5
    distance: PositiveInt = 6
    strength: PositiveFloat = 0.8

    def for_task(self, task: Task, seed: int = 0) -> Restorer:
        from illposed.n2n.baselines import NonLocalMeans

        return NonLocalMeans(self, task)


class EstimatesConfig(TrainedModelConfig):
    method: ClassVar[Method] = METHOD

    steps: PositiveInt = 600
    learning_rate: PositiveFloat = 0.02

    def build(self, data: Any, seed: int) -> Estimates:
        from illposed.n2n.theory import Estimates

        if hasattr(data, "task"):
            raise UserError("This model denoises no images. Start from experiment=n2n/theory.")
        return Estimates(self, data.train)
