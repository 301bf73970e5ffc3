"""What a PT+MAP run can be told. The defaults are the published recipe and protocol."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from illposed.core.files import image_files
from illposed.core.protocol import DataConfig, Input, Method, ModelConfig, Share
from illposed.ptmap.datasets import CIFAR_FS
from illposed.ptmap.metrics import metrics

if TYPE_CHECKING:
    from illposed.ptmap.data import EpisodeData
    from illposed.ptmap.features import Labelled
    from illposed.ptmap.module import Classifier
    from illposed.ptmap.predict import TaskPredictor


def _load(folder: Path) -> TaskPredictor:
    from illposed.ptmap.predict import TaskPredictor

    return TaskPredictor.load(folder)


METHOD = Method("ptmap", metrics, _load)


class EpisodesConfig(DataConfig):
    method: ClassVar[Method] = METHOD

    ways: Annotated[int, Field(ge=2)] = 5
    shots: PositiveInt = 1
    queries: PositiveInt = 15
    episodes: PositiveInt = 10_000
    dirichlet: PositiveFloat | None = None
    val_episodes: PositiveInt = 2_000
    val_fraction: Share = 0.0  # of the classes, where there is no validation set

    def for_search(self) -> Self:
        return (
            self if "val_path" in self.inputs() else self.model_copy(update={"val_fraction": self.val_fraction or 0.5})
        )

    def build_from(self, test: Labelled, val: Labelled | None, *notes: str) -> EpisodeData:
        from illposed.ptmap.episodes import samplers

        found = samplers(self, test, val)  # first, so that too few classes are reported without waiting
        from illposed.ptmap.data import EpisodeData

        return EpisodeData(*found, notes)


class FeaturesConfig(EpisodesConfig):
    path: Input
    val_path: Input | None = None

    def build(self) -> EpisodeData:
        from illposed.ptmap.features import read_features

        return self.build_from(read_features(self.path), read_features(self.val_path) if self.val_path else None)


class BackboneConfig(EpisodesConfig):
    backbone: str = "resnet18.a1_in1k"
    image_size: Annotated[int, Field(ge=32, le=1024)] | None = None

    def files(self, path: Path) -> list[Path]:
        return image_files(path)

    def fetch(self) -> None:
        from illposed.ptmap.backbone import weights_file

        weights_file(self.backbone)

    def build(self) -> EpisodeData:
        from illposed.ptmap.backbone import read_class_folders

        sets = {key: read_class_folders(path, self.backbone, self.image_size) for key, path in self.inputs().items()}
        note = f"Pretrained backbone: {self.backbone}, which may have seen these classes"
        return self.build_from(sets["path"], sets.get("val_path"), note)


class ImagesConfig(BackboneConfig):
    path: Input
    val_path: Input | None = None


class CifarFsConfig(BackboneConfig):
    def inputs(self) -> dict[str, Path]:
        return {"path": CIFAR_FS.folder() / "novel", "val_path": CIFAR_FS.folder() / "val"}


class DigitsConfig(EpisodesConfig):
    embedded: ClassVar[bool] = True

    def build(self) -> EpisodeData:
        from illposed.ptmap.features import digits

        return self.build_from(digits(), None, "Embedded data: scikit-learn's 8 x 8 digits, with pixels as features")


class ClassifierConfig(ModelConfig):
    model_config = ConfigDict(populate_by_name=True)
    method: ClassVar[Method] = METHOD
    kind: ClassVar[str]

    beta: float = 0.5
    centring: bool = True


class NearestMeanConfig(ClassifierConfig):
    kind: ClassVar[str] = "nearest_mean"

    centring: bool = False

    def build(self, data: Any = None, seed: int = 0) -> Classifier:
        from illposed.ptmap.module import Classifier

        return Classifier(self)


class KMeansConfig(ClassifierConfig):
    kind: ClassVar[str] = "kmeans"

    centre_updates: NonNegativeInt = 20

    def build(self, data: Any = None, seed: int = 0) -> Classifier:
        from illposed.ptmap.module import KMeans

        return KMeans(self)


class MapConfig(ClassifierConfig):
    kind: ClassVar[str] = "map"

    lambda_: PositiveFloat = Field(10.0, alias="lambda")
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.2
    centre_updates: NonNegativeInt = 20
    sinkhorn_iterations: PositiveInt | None = None

    def build(self, data: Any = None, seed: int = 0) -> Classifier:
        from illposed.ptmap.module import PtMap

        return PtMap(self)


KINDS: dict[str, type[ClassifierConfig]] = {"nearest_mean": NearestMeanConfig, "kmeans": KMeansConfig, "map": MapConfig}
