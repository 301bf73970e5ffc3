"""The keys that every run has, whatever its method."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from illposed.core.parts import Part, PartOr
from illposed.core.protocol import Schema, Seed, Text

LONGEST = timedelta(days=3650)
BUDGET_KEYS = ("max_steps", "max_time", "max_epochs")
PRECISIONS = {"32": "32-true", "64": "64-true", "16": "16-mixed", "bf16": "bf16-mixed"}  # Lightning's short forms
NamedParts = dict[str, Annotated[Part | None, PartOr(None)]]


def duration(text: str) -> timedelta:
    days, hours, minutes, seconds = map(int, text.split(":"))
    return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)


def _check_duration(text: Any) -> str:
    parts = str(text).split(":")
    is_formed = len(parts) == 4 and all(part.isdecimal() for part in parts)
    if is_formed and (max(map(len, parts)) > 8 or duration(text) > LONGEST):
        raise ValueError(f"{text} is longer than the limit of {LONGEST.days:,} days. For no limit in time, give null")
    if not is_formed or not duration(text):
        raise ValueError(f"write a time as DD:HH:MM:SS, such as 00:00:02:00 for two minutes, and not as {text}")
    return text


class TrainerConfig(Schema):
    """Arguments of Lightning's Trainer. Any that are not listed here are passed on as they are."""

    model_config = ConfigDict(extra="allow")

    max_steps: Annotated[int, Field(gt=0, le=10**12)] | None = None
    """A budget in optimiser steps, which replaces the model's own."""
    max_time: Annotated[str, BeforeValidator(_check_duration)] | None = None
    """A budget as DD:HH:MM:SS. With several budgets, the first to run out ends training."""
    accelerator: Literal["auto", "cpu", "cuda", "gpu", "mps"] = "auto"
    """The kind of device. `auto` takes the best that there is."""
    devices: PositiveInt | Annotated[list[NonNegativeInt], Field(min_length=1)] = 1
    """How many devices of one node train together, or a list of their numbers."""
    precision: Annotated[
        Literal["auto", "32-true", "bf16-mixed", "16-mixed", "64-true", "bf16-true", "16-true"],
        BeforeValidator(lambda value: PRECISIONS.get(str(value), value)),
    ] = "auto"
    """`auto` trains the built-in networks in bfloat16 where the hardware has it, and all else in float32."""
    deterministic: bool | Literal["warn"] = False
    """Makes PyTorch use only algorithms that repeat exactly."""
    detect_anomaly: bool = False
    """Stops at the operation that first gives NaN in the backward pass. It is slow."""
    enable_progress_bar: bool = True
    """Shows progress on standard error."""

    @model_validator(mode="after")
    def _check_others(self) -> Self:
        for key, example in (("callbacks", "callbacks.mine=mine.Watch"), ("logger", "logger=csv")):
            if self.others.get(key):
                raise ValueError(f"{key} is a group of its own, outside trainer. Write it as in {example}")
        if self.others.get("num_nodes", 1) != 1:
            raise ValueError("a run stays on one node, so num_nodes must be 1. Share a sweep's runs among the nodes")
        return self

    @property
    def others(self) -> dict[str, Any]:
        return {key: value for key, value in (self.model_extra or {}).items() if value is not None}

    @property
    def processes(self) -> int:
        return self.devices if isinstance(self.devices, int) else len(self.devices)

    @property
    def has_budget(self) -> bool:
        return any(getattr(self, key, None) for key in BUDGET_KEYS)


class TrackingConfig(Schema):
    """How runs are mirrored in MLflow."""

    enabled: bool = True
    """Whether they are mirrored at all."""
    experiment: Text | None = None
    """MLflow's experiment. By default it is the name of the method."""


class RootConfig(Schema):
    """The top level of a config."""

    seed: Seed
    """Decides the model's first weights, its batches and its training noise. `data.seed` decides the splits."""
    name: Text | None = None
    """Stands for the run, or the sweep, in other commands."""
    model: dict[str, Any]
    """The model's keys, chosen by `model=` or `experiment=`."""
    data: dict[str, Any]
    """The data's keys, chosen by `data=` or `experiment=`."""
    trainer: TrainerConfig
    """Arguments of Lightning's Trainer."""
    tracking: TrackingConfig
    """How runs are mirrored in MLflow."""
    callbacks: NamedParts = Field(default_factory=dict)
    """Lightning callbacks, each under a name of your choice."""
    logger: NamedParts = Field(default_factory=dict)
    """Lightning loggers, each under a name of your choice."""
    metrics: NamedParts = Field(default_factory=dict)
    """Your own metrics by name. Each is called as `metric(truth, prediction)`, and may have `better` and `unit`."""
    init_from: Text | None = None
    """A run, or a model's folder, whose weights training starts from."""
    evaluate: Text | None = None
    """A run whose model is tested, with no training. `illposed evaluate` sets this."""
    lightning: bool = False
    """Whether `model` and `data` name any LightningModule and data module. `experiment=lightning` sets this."""
