"""What a Noise2Noise run can be told. The defaults are the authors' released recipe."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from illposed.core.files import image_files
from illposed.core.protocol import DataConfig, Input, Method, Share, TrainedModelConfig
from illposed.n2n.datasets import BSD300, KODAK
from illposed.n2n.metrics import metrics

if TYPE_CHECKING:
    from illposed.n2n.data import PhotoData
    from illposed.n2n.module import Denoiser
    from illposed.n2n.photos import Photos
    from illposed.n2n.predict import ImagePredictor

PAPER_MULTIPLE = 32


def _load(folder: Path) -> ImagePredictor:
    from illposed.n2n.predict import ImagePredictor

    return ImagePredictor.load(folder)


METHOD = Method("n2n", metrics, _load, predict_arguments="NOISY_FOLDER -o denoised")


class CorruptedConfig(DataConfig):
    """Clean photographs, to be corrupted. A level is sigma of 255 for Gaussian noise, and lambda for Poisson."""

    method: ClassVar[Method] = METHOD

    noise: Literal["gaussian", "poisson"] = "gaussian"
    targets: Literal["noisy", "clean"] = "noisy"
    train_levels: Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=2)] | None = None
    test_level: PositiveFloat | None = None

    def build_from(self, photos: Photos) -> PhotoData:
        from illposed.n2n.data import PhotoData

        return PhotoData(self, photos)


class FoldersConfig(CorruptedConfig):
    def files(self, path: Path) -> list[Path]:
        return image_files(path)

    def build(self) -> PhotoData:
        from illposed.n2n.photos import read_folders

        inputs = self.inputs()
        return self.build_from(read_folders(inputs["path"], inputs.get("test_path"), self.seed))


class ImagesConfig(FoldersConfig):
    path: Input
    test_path: Input | None = None


class KodakConfig(FoldersConfig):
    """Trains on BSD300's training images, and tests on Kodak."""

    def inputs(self) -> dict[str, Path]:
        return {"path": BSD300.folder() / "train", "test_path": KODAK.folder()}


class BundledConfig(CorruptedConfig):
    embedded: ClassVar[bool] = True

    def build(self) -> PhotoData:
        from illposed.n2n.photos import bundled

        return self.build_from(bundled())


class DenoiserConfig(TrainedModelConfig):
    method: ClassVar[Method] = METHOD
    trains_in_bfloat16: ClassVar[bool] = True

    steps: PositiveInt = 300_000
    network: Literal["paper", "residual"] = "paper"
    widths: Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    crop: PositiveInt = 256
    batch_size: PositiveInt = 4
    flips: bool = False
    learning_rate: PositiveFloat = 3e-4
    warmup: Share = 0.0
    rampdown: Annotated[float, Field(gt=0, le=1)] = 0.3
    ramp: Literal["cosine_squared", "linear"] = "cosine_squared"
    gradient_clip: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if (self.widths is None) != (self.network == "paper"):
            raise ValueError("the residual network needs model.widths, and the paper's takes none")
        if self.crop % (multiple := 2 ** (len(self.widths) - 1) if self.widths else PAPER_MULTIPLE):
            raise ValueError(f"model.crop must be a multiple of {multiple} for this network")
        return self

    def build(self, data: PhotoData, seed: int) -> Denoiser:
        from illposed.n2n.module import Denoiser

        return Denoiser(self, data.channels, seed)
