"""What a search can be told."""

import math
import re
from typing import Annotated, Any, Literal, Self

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import Field, PositiveInt, model_validator

from illposed.core.errors import UserError
from illposed.core.protocol import Schema, Seed, Texts
from illposed.lab.config.job import validate

MOST_GRID_POINTS = 1_000_000


class Choices(Schema):
    choices: Annotated[list[bool | int | float | str | None], Field(min_length=1)]

    def distribution(self) -> BaseDistribution:
        return CategoricalDistribution(self.choices)

    def grid(self, points: int) -> list[Any]:
        return self.choices


class Range(Schema):
    """Of integers if both ends are written as integers."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 for a log range")
        return self

    def distribution(self) -> BaseDistribution:
        if isinstance(self.low, int) and isinstance(self.high, int):
            return IntDistribution(self.low, self.high, self.log)
        return FloatDistribution(self.low, self.high, self.log)

    def grid(self, points: int) -> list[Any]:
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, points).tolist()
        return sorted(set(map(round, values))) if isinstance(self.distribution(), IntDistribution) else values


Space = dict[str, Choices | Range]


class SearchConfig(Schema):
    space: dict[str, Any]
    objectives: Annotated[Texts, Field(min_length=1)]
    trials: PositiveInt = 50
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    grid_points: Annotated[int, Field(ge=2, le=MOST_GRID_POINTS)] = 5
    pruner: Literal["median", "none"] = "median"
    workers: PositiveInt | None = None
    seed: Seed = 0

    @model_validator(mode="after")
    def _check_objectives(self) -> Self:
        if not all(re.fullmatch("(minimize|maximize) (headline|seconds|val/.+)", each) for each in self.objectives):
            raise ValueError(
                "an objective is minimize or maximize, then headline, seconds or a val/ metric: "
                "trials never see test data"
            )
        return self

    @property
    def directions(self) -> dict[str, Any]:
        return {key: direction for direction, _, key in (each.partition(" ") for each in self.objectives)}


def read_space(node: dict[str, Any], prefix: str = "") -> Space:
    """The space is nested like the config. A leaf has `low` and `high`, or `choices`; null takes one out."""
    space: Space = {}
    for name, value in node.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and not {"low", "high", "choices"} & set(value):
            space |= read_space(value, f"{key}.")
        elif isinstance(value, dict) and "choices" in value:
            space[key] = validate(Choices, {"choices": value["choices"]}, f"search.space.{key}")
        elif value is not None:
            space[key] = validate(Range, value, f"search.space.{key}")
    return space


def grid_points(space: Space, search: SearchConfig) -> list[dict[str, Any]]:
    """The first `search.trials`, in an order that covers the grid evenly if they are not all of it."""
    axes = {key: axis.grid(search.grid_points) for key, axis in space.items()}
    shape = [len(values) for values in axes.values()]
    if math.prod(shape) > MOST_GRID_POINTS:
        raise UserError(
            f"This grid has over {MOST_GRID_POINTS:,} points. Lower search.grid_points, or use the tpe sampler."
        )
    order = np.random.default_rng(search.seed).permutation(math.prod(shape))[: search.trials]
    return [
        {key: axes[key][place] for key, place in zip(axes, np.unravel_index(each, shape), strict=True)}
        for each in order
    ]
