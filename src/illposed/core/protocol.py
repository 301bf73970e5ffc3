"""How `lab` meets a method. Nothing here imports PyTorch, so mistakes and repeats are answered at once.

A config's `_target_` names a `DataConfig` or a `ModelConfig`: the class is the schema, and builds the real thing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

from illposed.core.errors import UserError
from illposed.core.io.files import visible_files
from illposed.core.io.places import check_exists, located
from illposed.core.memory import Sizes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from illposed.core.learner import Data, Learner

SPLIT_KEYS = ("seed", "val_fraction", "test_fraction", "folds", "split", "group")


def _as_text(value: Any) -> Any:
    """YAML reads a column or a folder called 443 as a number."""
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _existing(path: Path) -> Path:
    path = located(path)
    try:
        check_exists(path)
    except UserError as error:
        raise ValueError(str(error).replace("There", "there", 1).removesuffix(".")) from None
    return path


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Input = Annotated[Path, Field(strict=False), BeforeValidator(_as_text), AfterValidator(_existing)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True)
class Metric:
    """One figure reduced from item scores. `reduce` gets an array for each column, less the rows with a gap.

    Two runs are paired only if their items agree in the `matched_on` columns or, with none, in all of their data keys.
    """

    name: str
    columns: tuple[str, ...]
    reduce: Callable[..., Any]
    better: Literal["lower", "higher"] | None = None
    unit: str = ""
    matched_on: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def __call__(self, scores: pd.DataFrame) -> float:
        rows = scores[list(self.columns)].dropna().to_numpy(float)
        return float(self.reduce(*rows.T)) if len(rows) else float("nan")


class Predictor(Protocol):
    """A saved model, loaded."""

    def predict(self, model_input: Any) -> Any:
        """Answer for data in memory. `mlflow.pyfunc` calls this."""

    def predict_files(self, source: Path, destination: Path) -> str:
        """Answer for the user's files, and say what was done. It may take options of `illposed predict` by keyword."""


@dataclass(frozen=True)
class Method:
    """`metrics` gets the columns of the item scores; the first metric that it returns is the headline."""

    name: str
    metrics: Callable[[Sequence[str]], list[Metric]]
    load: Callable[[Path], Predictor] | None = None
    predict_arguments: str | None = None


class DataConfig(Schema, ABC):
    method: ClassVar[Method]
    embedded: ClassVar[bool] = False

    seed: Seed = 0

    def inputs(self) -> dict[str, Path]:
        """The files and folders whose content, and not whose place, decides the result."""
        return {key: value for key, value in self if isinstance(value, Path)}

    def files(self, path: Path) -> list[Path]:
        """The files of one input that are read."""
        return visible_files(path)

    def fetch(self) -> None:
        """Download what `inputs` does not, such as weights. A cluster's nodes are often offline."""

    def as_recorded(self, digests: Mapping[str, str]) -> Self:
        """These data, with any name that has since been given to something else turned back to what a run read."""
        return self

    def moves_split(self, key: str) -> bool:
        """Whether this key has a say in which items are held out. A search may not vary it."""
        return key in SPLIT_KEYS or (key in self.inputs() and key.endswith("path"))

    def memory(self) -> float:
        """The bytes that the keys alone call for, apart from the size of any file."""
        return 0

    def for_search(self) -> Self:
        """These data, with something set aside for validation if they have nothing yet."""
        return self

    @abstractmethod
    def build(self) -> Data: ...


class ModelConfig(Schema, ABC):
    method: ClassVar[Method]
    trains_in_bfloat16: ClassVar[bool] = False
    trains_in_parallel: ClassVar[bool] = False
    notes: ClassVar[tuple[str, ...]] = ()

    def memory(self, sizes: Sizes) -> float:
        """About the most bytes in use. `sizes` is what the data announce, and is empty until they have been read."""
        return 0

    @abstractmethod
    def build(self, data: Any, seed: int) -> Learner: ...


class TrainedModelConfig(ModelConfig):
    """A model that is fitted, with its default budgets: for a user's data, and for the embedded data."""

    steps: PositiveInt
    embedded_steps: PositiveInt | None = None


Figures = Mapping[str, "Figure"]
