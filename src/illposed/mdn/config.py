"""What an MDN run can be told. The defaults are the published recipe."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from illposed.core.caveats import Caveat
from illposed.core.memory import Sizes, announce
from illposed.core.protocol import (
    DataConfig,
    Input,
    Method,
    ModelConfig,
    Schema,
    Share,
    Text,
    Texts,
    TrainedModelConfig,
)
from illposed.mdn.metrics import metrics

if TYPE_CHECKING:
    from illposed.core.io.tables.table import Table
    from illposed.core.learner import Learner
    from illposed.mdn.columns import Columns, Responses
    from illposed.mdn.data import TableData
    from illposed.mdn.predict import TablePredictor
    from illposed.mdn.regressor import Estimator, Regressor
    from illposed.mdn.samples import Borrowed

MOST_FOLDS = 20
Fraction = Annotated[float, Field(gt=0, le=1)]
Portion = Annotated[float, Field(ge=0, le=1)]


def _load(folder: Path) -> TablePredictor:
    from illposed.mdn.predict import TablePredictor

    return TablePredictor.load(folder)


METHOD = Method("mdn", metrics, _load, predict_arguments="TABLE.csv -o estimates.csv")


class Recogniser(Schema, ABC):
    """What a field knows of its spectra: amounts, positive by nature, that go by many names."""

    @abstractmethod
    def positions(self, names: Sequence[str]) -> dict[str, float]:
        """The columns that form a spectrum, in order, each with its place along it."""

    def check(self, names: Sequence[str]) -> None:
        """Refuses a table whose features cannot be told without being named."""

    @abstractmethod
    def responses(self, names: Sequence[str], features: Sequence[str]) -> Responses:
        """How to average a finer spectrum into the features of a table that has these columns."""

    @abstractmethod
    def align(self, table: Table, features: Sequence[str], responses: Responses, notes: list[str]) -> Table:
        """The table, with every feature that it holds in another form added under the feature's own name."""


class SamplesConfig(DataConfig):
    """Which columns and rows of a table do what."""

    method: ClassVar[Method] = METHOD

    targets: Annotated[Texts, Field(min_length=1)]
    features: Annotated[Texts, Field(min_length=1)] | None = None
    signed: Texts | None = None
    group: Text | None = None
    split: Text | None = None
    folds: Annotated[int, Field(ge=1, le=MOST_FOLDS)] | str | None = None
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    val_fraction: Share = 0.0
    train_rows: PositiveInt | None = None
    recogniser: Recogniser | None = None

    @property
    def fold_column(self) -> str | None:
        return self.folds if isinstance(self.folds, str) else None

    def moves_split(self, key: str) -> bool:
        """Nearly all do: even the features decide which rows are complete, and so which are held out."""
        return key not in ("train_rows", "train_on")

    def read(self, path: Path) -> Table:
        from illposed.core.io.tables.reading import read_table
        from illposed.mdn.choices import fit_of

        return read_table(path, fit=lambda table: fit_of(self, table))

    def for_search(self) -> Self:
        """A trial is never tested, so it has no use for the models of a cross-validation."""
        return self.model_copy(update={"val_fraction": self.val_fraction or 0.2, "folds": self.folds or 1})

    def positions(self, names: Sequence[str]) -> dict[str, float]:
        return self.recogniser.positions(names) if self.recogniser else {}

    def align(self, table: Table, features: Sequence[str], responses: Responses, notes: list[str]) -> Table:
        return self.recogniser.align(table, features, responses, notes) if self.recogniser else table

    def build_from(
        self,
        table: Table,
        test_table: Table | None = None,
        notes: Sequence[str] = (),
        responses: Responses | None = None,
        borrowed: Borrowed | None = None,
    ) -> TableData:
        from illposed.mdn.samples import prepare

        # First, so that a wrong column is reported without waiting for PyTorch.
        samples = prepare(self, table, test_table, responses, borrowed)
        shape = {"features": len(samples.columns.features), "targets": len(samples.columns.targets)}
        announce(rows=len(samples.train), models=1 + len(samples.folds), **shape)
        from illposed.mdn.data import TableData

        return TableData(samples, notes)


class TableConfig(SamplesConfig):
    path: Input
    test_path: Input | None = None

    def build(self) -> TableData:
        return self.build_from(self.read(self.path), self.read(self.test_path) if self.test_path else None)


class SineConfig(SamplesConfig):
    """Bishop 1994: x = t + 0.3 sin(2 pi t) + U(-0.1, 0.1). To find t from x has up to three answers."""

    embedded: ClassVar[bool] = True

    rows: PositiveInt = 1250

    def memory(self) -> float:
        return 400 * self.rows

    def build(self) -> TableData:
        import numpy as np
        import pandas as pd

        from illposed.core.io.tables.table import from_frame

        generator = np.random.default_rng(self.seed)
        t = generator.random(self.rows)
        x = t + 0.3 * np.sin(2 * np.pi * t) + generator.uniform(-0.1, 0.1, self.rows)
        note = Caveat("simulated", "Simulated data: an inverted sine")
        return self.build_from(from_frame(pd.DataFrame({"x": x, "t": t})), notes=[note])


class EstimatorConfig(ModelConfig):
    method: ClassVar[Method] = METHOD
    kind: ClassVar[str]

    @abstractmethod
    def module(self, columns: Columns, seed: int = 0) -> Estimator: ...

    def build(self, data: TableData, seed: int) -> Learner:
        return self.module(data.columns, seed)


class RegressorConfig(EstimatorConfig, TrainedModelConfig):
    @abstractmethod
    def module(self, columns: Columns, seed: int = 0) -> Regressor: ...

    def build(self, data: TableData, seed: int) -> Learner:
        from illposed.mdn.crossvalidation import CrossValidated

        if data.samples.test.fold is None:
            return self.module(data.columns, seed)
        return CrossValidated(lambda columns: self.module(columns, seed), data)


class NetworksConfig(RegressorConfig):
    trains_in_bfloat16: ClassVar[bool] = True

    steps: PositiveInt = 10_000
    members: PositiveInt = 10
    layers: PositiveInt = 5
    width: PositiveInt = 100
    bagging: Fraction = 0.75
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 1e-3
    schedule: Literal["constant", "cosine"] = "constant"
    l2: NonNegativeFloat = 1e-3
    l2_rows: PositiveInt | None = None
    activation: Literal["relu", "tanh"] = "relu"
    logarithms: bool = False
    shape: bool = False
    ratios: list[Annotated[list[PositiveFloat], Field(min_length=2, max_length=3)]] = Field(default_factory=list)
    waves: NonNegativeInt = 0
    frequency: PositiveFloat = 1.0
    noise: Share = 0.0
    disturbed: Portion = 0.0

    def head_values(self, targets: int) -> tuple[int, int, int]:
        """For one member and row: the network's outputs, the values behind its loss, and those behind its estimate."""
        return targets, 3 * targets, 3 * targets

    def memory(self, sizes: Sizes) -> float:
        rows, features, models = (sizes.get(name, 1) for name in ("rows", "features", "models"))
        outputs, for_loss, for_estimate = self.head_values(sizes.get("targets", 1))
        derived = features + len(self.ratios) + (6 * min(features, 24) if self.shape else 0)
        inputs, batch = derived + 2 * self.waves, min(self.batch_size, rows)
        weights = self.width * (inputs + (self.layers - 1) * self.width + outputs)
        # Weights come with a gradient, Adam's two moments and rounded copies. Several steps' batches are made at once.
        kept = models * (6 * weights + 6 * rows + self.waves * derived)
        drawn = min(25, 1 + self.steps // 100) * (2 * inputs + 2 * derived)
        training = batch * (drawn + (self.layers + 1) * self.width + for_loss)
        return 4 * self.members * (kept + training + min(rows, 4096) * for_estimate)


class EnsembleConfig(NetworksConfig):
    kind: ClassVar[str] = "ensemble"

    components: PositiveInt = 5
    covariance_floor: PositiveFloat = 1e-3
    covariance: Literal["full", "diagonal"] = "full"
    estimate: Literal["top_component", "median", "mean"] = "top_component"
    calibrate: bool = False
    kernel_weight: Portion = 0.0

    def head_values(self, targets: int) -> tuple[int, int, int]:
        is_full = self.covariance == "full" and targets > 1
        outputs = 1 + targets + (targets * (targets + 1) // 2 if is_full else targets)
        for_loss = 6 * outputs + (6 * targets**2 if is_full else 0)
        return self.components * outputs, self.components * for_loss, self.components * 12 * targets

    def module(self, columns: Columns, seed: int = 0) -> Regressor:
        from illposed.mdn.module import Ensemble

        return Ensemble(self, columns, seed)


class MlpConfig(NetworksConfig):
    kind: ClassVar[str] = "mlp"

    steps: PositiveInt = 5_000
    members: PositiveInt = 1
    schedule: Literal["constant", "cosine"] = "cosine"
    l2: NonNegativeFloat = 1e-4

    def module(self, columns: Columns, seed: int = 0) -> Regressor:
        from illposed.mdn.baselines import Mlp

        return Mlp(self, columns, seed)


class XGBoostConfig(RegressorConfig):
    kind: ClassVar[str] = "xgboost"

    steps: PositiveInt = 600
    depth: PositiveInt = 6
    learning_rate: Fraction = 0.03
    subsample: Fraction = 0.8
    contrasts: bool = True

    def module(self, columns: Columns, seed: int = 0) -> Regressor:
        from illposed.mdn.baselines import XGBoost

        return XGBoost(self, columns, seed)


class SvrConfig(RegressorConfig):
    kind: ClassVar[str] = "svr"

    steps: PositiveInt = 1
    penalty: PositiveFloat = 3.0
    margin: NonNegativeFloat = 0.05
    sharpness: PositiveFloat = 1.0

    def module(self, columns: Columns, seed: int = 0) -> Regressor:
        from illposed.mdn.baselines import Svr

        return Svr(self, columns, seed)


KINDS: tuple[type[EstimatorConfig], ...] = (EnsembleConfig, MlpConfig, XGBoostConfig, SvrConfig)
