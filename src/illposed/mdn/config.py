"""What an MDN run can be told. The defaults are the published recipe."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from illposed.core.protocol import DataConfig, Input, Method, Schema, Share, Text, Texts, TrainedModelConfig
from illposed.mdn.metrics import metrics

if TYPE_CHECKING:
    from illposed.core.tables import Table
    from illposed.mdn.columns import Columns
    from illposed.mdn.data import TableData
    from illposed.mdn.predict import TablePredictor
    from illposed.mdn.regressor import Regressor

Fraction = Annotated[float, Field(gt=0, le=1)]


def _load(folder: Path) -> TablePredictor:
    from illposed.mdn.predict import TablePredictor

    return TablePredictor.load(folder)


METHOD = Method("mdn", metrics, _load, predict_arguments="TABLE.csv -o estimates.csv")


class Recogniser(Schema, ABC):
    """Finds a field's own measurements among a table's columns: amounts that are positive by nature."""

    @abstractmethod
    def __call__(self, names: Sequence[str]) -> list[str]: ...


class SamplesConfig(DataConfig):
    """Which columns and rows of a table do what."""

    method: ClassVar[Method] = METHOD

    targets: Annotated[Texts, Field(min_length=1)]
    features: Annotated[Texts, Field(min_length=1)] | None = None
    signed: Texts | None = None
    group: Text | None = None
    split: Text | None = None
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    val_fraction: Share = 0.1
    recogniser: Recogniser | None = None

    def for_search(self) -> Self:
        return self.model_copy(update={"val_fraction": self.val_fraction or 0.2})

    def build_from(self, table: Table, test_table: Table | None = None, notes: Sequence[str] = ()) -> TableData:
        from illposed.mdn.samples import prepare

        samples = prepare(self, table, test_table)  # first, so that a wrong column is reported without waiting
        from illposed.mdn.data import TableData

        return TableData(samples, notes)


class TableConfig(SamplesConfig):
    path: Input
    test_path: Input | None = None

    def build(self) -> TableData:
        from illposed.core.tables import read_table

        return self.build_from(read_table(self.path), read_table(self.test_path) if self.test_path else None)


class RegressorConfig(TrainedModelConfig):
    method: ClassVar[Method] = METHOD
    kind: ClassVar[str]

    @abstractmethod
    def module(self, columns: Columns, seed: int = 0) -> Regressor: ...

    def build(self, data: TableData, seed: int) -> Regressor:
        return self.module(data.columns, seed)


class NetworksConfig(RegressorConfig):
    steps: PositiveInt = 10_000
    members: PositiveInt = 10
    layers: PositiveInt = 5
    width: PositiveInt = 100
    bagging: Fraction = 0.75
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 1e-3
    schedule: Literal["constant", "cosine"] = "constant"
    l2: NonNegativeFloat = 1e-3


class EnsembleConfig(NetworksConfig):
    kind: ClassVar[str] = "ensemble"

    components: PositiveInt = 5
    covariance_floor: PositiveFloat = 1e-3
    estimate: Literal["top_component", "median"] = "top_component"
    calibrate: bool = False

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


KINDS: dict[str, type[RegressorConfig]] = {"ensemble": EnsembleConfig, "mlp": MlpConfig, "xgboost": XGBoostConfig}
