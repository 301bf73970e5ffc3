"""What a PT+MAP run can be told. The defaults are the published recipe and protocol."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError
from illposed.core.io.files import image_files, name_passed_over
from illposed.core.memory import Sizes, announce
from illposed.core.protocol import DataConfig, Input, Method, ModelConfig, Share, Text, TrainedModelConfig
from illposed.ptmap.datasets import CIFAR_FS, OMNIGLOT, OMNIGLOT_VALIDATION
from illposed.ptmap.metrics import metrics
from illposed.ptmap.weights import find_weights, recorded_weights

if TYPE_CHECKING:
    from torch import Tensor

    from illposed.ptmap.data import EpisodeData
    from illposed.ptmap.features import Labelled
    from illposed.ptmap.module import Classifier
    from illposed.ptmap.predict import TaskPredictor
    from illposed.ptmap.training import BackboneTraining


def _load(folder: Path) -> TaskPredictor:
    from illposed.ptmap.predict import TaskPredictor

    return TaskPredictor.load(folder)


METHOD = Method("ptmap", metrics, _load)
EPISODE_BYTES = 300  # its scores, as they are gathered and reduced


class EpisodesConfig(DataConfig):
    method: ClassVar[Method] = METHOD

    ways: Annotated[int, Field(ge=2)] = 5
    shots: PositiveInt = 1
    queries: PositiveInt = 15
    episodes: PositiveInt = 10_000
    dirichlet: PositiveFloat | None = None
    val_episodes: PositiveInt = 2_000
    val_fraction: Share = 0.0  # of the classes, where there is no validation set

    def moves_split(self, key: str) -> bool:
        return key in ("seed", "ways", "val_fraction", "path", "val_path")

    def memory(self) -> float:
        return EPISODE_BYTES * self.episodes

    def for_search(self) -> Self:
        return (
            self if "val_path" in self.inputs() else self.model_copy(update={"val_fraction": self.val_fraction or 0.5})
        )

    def build_from(self, sets: dict[str, Labelled], *notes: str) -> EpisodeData:
        """`sets` has `path`, and may have `val_path` and `base_path`."""
        from illposed.ptmap.episodes import samplers
        from illposed.ptmap.overlap import check_apart, overlaps_of_set

        test, val = samplers(self, sets["path"], sets.get("val_path"))  # first, so that mistakes are told at once
        if base := sets.get("base_path"):
            check_apart(base, "data.base_path", sets["path"])
        others = {key: each for key, each in sets.items() if key != "path"}
        shared = (overlaps_of_set(f"data.{key}", each, sets["path"]) for key, each in others.items())
        from illposed.ptmap.data import EpisodeData

        return EpisodeData(test, val, base, [*notes, *itertools.chain(*shared)])


class FeaturesConfig(EpisodesConfig):
    path: Input
    val_path: Input | None = None
    base_path: Input | None = None

    def build(self) -> EpisodeData:
        from illposed.ptmap.features import read_features

        return self.build_from({key: read_features(path) for key, path in self.inputs().items()})


def _no_float(name: Any) -> Any:
    if isinstance(name, float):
        raise ValueError(f"YAML has read this as the number {name}. Put an id such as 12e4 in quotes")
    return name


class BackboneConfig(EpisodesConfig):
    """With no backbone the images stay as they are, for one to be trained on."""

    backbone: Annotated[Text | None, BeforeValidator(_no_float)] = "resnet18.a1_in1k"
    image_size: Annotated[int, Field(ge=16, le=1024)] | None = None
    base_items: PositiveInt = 60

    def folders(self) -> dict[str, Path]:
        return super().inputs()

    def inputs(self) -> dict[str, Path]:
        return self.folders() | (find_weights(self.backbone).files if self.backbone else {})

    def as_recorded(self, digests: Mapping[str, str]) -> Self:
        if not (self.backbone and "backbone" in digests):
            return self
        return self.model_copy(update={"backbone": recorded_weights(self.backbone, digests["backbone"]).name})

    def files(self, path: Path) -> list[Path]:
        if self.backbone and path == self.folders().get("base_path"):
            return image_files(path, self.base_items)
        return image_files(path) if path.is_dir() else [path]

    def images(self) -> dict[str, tuple[Path, list[Path]]]:
        return {key: (path, self.files(path)) for key, path in self.folders().items()}

    def build(self) -> EpisodeData:
        from illposed.ptmap.backbone import read_class_folders
        from illposed.ptmap.overlap import overlaps_of_backbone

        if not (self.backbone or self.image_size):
            raise UserError("With no backbone, give the size that the images are brought to: data.image_size=84.")
        announce(pixels=(self.image_size or 0) ** 2)
        for folder in self.folders().values():
            name_passed_over(folder, image_files(folder), "visible images")
        weights, images = find_weights(self.backbone) if self.backbone else None, self.images().items()
        sets = {key: read_class_folders(root, weights, self.image_size, files) for key, (root, files) in images}
        notes = [weights.caveat] if weights else []
        if weights and weights.kind == "run":
            notes += overlaps_of_backbone(weights.file.parent, sets["path"])
        return self.build_from(sets, *notes)


class ImagesConfig(BackboneConfig):
    path: Input
    val_path: Input | None = None
    base_path: Input | None = None


class CifarFsConfig(BackboneConfig):
    def folders(self) -> dict[str, Path]:
        folder = CIFAR_FS.folder()
        return {"path": folder / "novel", "val_path": folder / "val", "base_path": folder / "base"}


class OmniglotConfig(BackboneConfig):
    def folders(self) -> dict[str, Path]:
        return {"path": OMNIGLOT.folder() / "images_evaluation"}

    def for_search(self) -> Self:
        return self

    def images(self) -> dict[str, tuple[Path, list[Path]]]:
        root, files = super().images()["path"]
        held = [file for file in files if file.parent.parent.name in OMNIGLOT_VALIDATION]
        return {
            "path": (root, [file for file in files if file.parent.parent.name not in OMNIGLOT_VALIDATION]),
            "val_path": (root, held),
        }


class DigitsConfig(EpisodesConfig):
    embedded: ClassVar[bool] = True

    def build(self) -> EpisodeData:
        from illposed.ptmap.features import digits

        note = Caveat("embedded", "Embedded data: scikit-learn's 8 x 8 digits, with pixels as features")
        return self.build_from({"path": digits()}, note)


class ClassifierConfig(ModelConfig):
    model_config = ConfigDict(populate_by_name=True)
    method: ClassVar[Method] = METHOD
    kind: ClassVar[str]
    solver: ClassVar[str]  # its class in `peers`
    most_gain: ClassVar[float] = 2.0  # of the whitening by base classes

    beta: float = 0.5
    negatives: Literal["signed", "shift"] = "signed"
    centring: bool | Literal["task", "base"] = False

    @property
    def uses_base(self) -> bool:
        return self.centring == "base"

    @property
    def is_told_counts(self) -> bool:
        return False

    def build(self, data: Any = None, seed: int = 0) -> Classifier:
        from illposed.ptmap import peers

        return getattr(peers, self.solver)(self)


class MapConfig(ClassifierConfig):
    kind: ClassVar[str] = "map"

    centring: bool | Literal["task", "base"] = True
    lambda_: PositiveFloat = Field(10.0, alias="lambda")
    alpha: Annotated[float, Field(ge=-1, le=1)] = 0.2
    centre_updates: NonNegativeInt = 20
    sinkhorn_iterations: PositiveInt | None = None
    balance: Annotated[float, Field(ge=0, le=1)] = 1.0
    known_counts: bool = False
    unit_mass: bool = False

    @model_validator(mode="after")
    def _check_balance(self) -> Self:
        if self.balance < 1 and self.sinkhorn_iterations is None:
            raise ValueError("a balance below 1 is solved by sweeps. Give model.sinkhorn_iterations too")
        return self

    @property
    def is_told_counts(self) -> bool:
        return self.known_counts

    def build(self, data: Any = None, seed: int = 0) -> Classifier:
        from illposed.ptmap.module import PtMap

        return PtMap(self)


class AdaptiveConfig(ClassifierConfig):
    kind: ClassVar[str] = "adaptive"
    solver: ClassVar[str] = "Adaptive"

    centring: Literal[False] = False
    base: bool = True

    @property
    def uses_base(self) -> bool:
        return self.base


class NearestMeanConfig(ClassifierConfig):
    kind: ClassVar[str] = "nearest_mean"
    solver: ClassVar[str] = "NearestMean"


class KMeansConfig(ClassifierConfig):
    kind: ClassVar[str] = "kmeans"
    solver: ClassVar[str] = "KMeans"

    centring: bool | Literal["task", "base"] = True
    centre_updates: NonNegativeInt = 20
    temperature: PositiveFloat | None = None


class LogisticConfig(ClassifierConfig):
    kind: ClassVar[str] = "logistic"
    solver: ClassVar[str] = "Logistic"

    c: PositiveFloat = 10.0


class AlphaTimConfig(ClassifierConfig):
    kind: ClassVar[str] = "alpha_tim"
    solver: ClassVar[str] = "AlphaTim"

    beta: float = 1.0
    temperature: PositiveFloat = 15.0
    order: Annotated[float, Field(gt=1)] | None = None
    iterations: PositiveInt = 1000
    learning_rate: PositiveFloat = 1e-4


class BavardageConfig(ClassifierConfig):
    kind: ClassVar[str] = "bavardage"
    solver: ClassVar[str] = "Bavardage"

    centring: Literal["base"] = "base"
    temperature: PositiveFloat = 30.0
    shrinkage: PositiveFloat = 10.0
    centre_updates: NonNegativeInt = 5


class TrainingConfig(TrainedModelConfig):
    """A backbone, trained on the base classes."""

    method: ClassVar[Method] = METHOD
    kind: ClassVar[str] = "backbone"
    trains_in_bfloat16: ClassVar[bool] = True
    trains_in_parallel: ClassVar[bool] = True

    steps: PositiveInt = 60_000
    architecture: Literal["resnet12", "resnet18", "wrn28"] = "resnet12"
    width: Annotated[int, Field(ge=2)] = 64
    batch_size: Annotated[int, Field(ge=4)] = 128
    optimiser: Literal["sgd", "adam"] = "sgd"
    learning_rate: PositiveFloat = 0.1
    schedule: Literal["constant", "cosine"] = "cosine"
    weight_decay: NonNegativeFloat = 5e-4
    rotation: Share = 0.5
    mixup_from: Annotated[float, Field(ge=0, le=1)] = 0.0
    least_area: Annotated[float, Field(gt=0, le=1)] = 0.3
    jitter: Share = 0.4

    def memory(self, sizes: Sizes) -> float:
        """The weights with their optimiser's state and a best copy, and the maps of a batch."""
        weights, maps = (9000, 70) if self.architecture == "wrn28" else (3000, 22)  # at a width of 1
        return 4 * (5 * weights * self.width**2 + maps * self.width * self.batch_size * sizes.get("pixels", 16**2))

    def build(self, data: EpisodeData, seed: int) -> BackboneTraining:
        from illposed.ptmap.training import BackboneTraining

        if not data.base or data.origin.get("backbone", "features") is not None:
            raise UserError(
                "A backbone trains on images of base classes. Start from experiment=ptmap/backbone, or give "
                "data=ptmap/images data.base_path=... data.backbone=null."
            )
        module = BackboneTraining(self, len(set(data.base.labels)), data.origin["image_size"], seed)
        module.seen = [data.base, *([data.val.sampler.drawn_from] if data.val else [])]
        return module


class OwnClassifier(ClassifierConfig):
    """Subclass this in your own module. Its fields become keys of `model`."""

    kind: ClassVar[str] = "own"
    solver: ClassVar[str] = "Own"

    @abstractmethod
    def scores(self, support: Tensor, labels: Tensor, queries: Tensor) -> Any:
        """Logits (queries, ways), from transformed features (items, width) and the support's labels, from 0."""


KINDS = (MapConfig, AdaptiveConfig, NearestMeanConfig, KMeansConfig, LogisticConfig, AlphaTimConfig, BavardageConfig)
