"""A composed config, checked against its schemas before any work starts."""

import functools
import importlib.util
import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, PositiveInt, ValidationError

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, suggestion
from illposed.core.protocol import DataConfig, Method, ModelConfig, Schema, Seed, Text, TrainedModelConfig
from illposed.lab.records.source import watch_imports

SchemaType = TypeVar("SchemaType", bound=Schema)
LONGEST = timedelta(days=3650)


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
    max_steps: Annotated[int, Field(gt=0, le=10**12)] | None = None
    max_time: Annotated[str, BeforeValidator(_check_duration)] | None = None
    accelerator: Literal["auto", "cpu", "cuda", "gpu", "mps"] = "auto"
    devices: PositiveInt = 1
    precision: Annotated[
        Literal["auto", "32-true", "bf16-mixed"], BeforeValidator(lambda value: "32-true" if value == 32 else value)
    ] = "auto"
    deterministic: bool = False
    detect_anomaly: bool = False
    enable_progress_bar: bool = True


class TrackingConfig(Schema):
    enabled: bool = True
    experiment: Text | None = None


class _Root(Schema):
    seed: Seed
    name: Text | None = None
    model: dict[str, Any]
    data: dict[str, Any]
    trainer: TrainerConfig
    tracking: TrackingConfig


@dataclass(frozen=True)
class Placement:
    device: str
    precision: str


@dataclass(frozen=True)
class Job:
    """One run's settings. `trainer` holds the budget in force. A search trial has no test stage."""

    seed: int
    name: str | None
    model: ModelConfig
    data: DataConfig
    trainer: TrainerConfig
    tracking: TrackingConfig
    tests: bool = True
    targets: dict[str, str] = field(default_factory=dict)  # each `_target_` as typed: one class can have several names

    @property
    def method(self) -> Method:
        return self.model.method

    @property
    def trains(self) -> bool:
        return isinstance(self.model, TrainedModelConfig)

    @property
    def stages(self) -> list[str]:
        return [*["fit"] * self.trains, "validate", *["test"] * self.tests]

    @property
    def budget_note(self) -> Caveat | None:
        if not isinstance(self.model, TrainedModelConfig):
            return None
        if (self.trainer.max_steps, self.trainer.max_time) == (self.model.steps, None):
            return None
        steps = f"{self.trainer.max_steps:,} steps" if self.trainer.max_steps else None
        given = " or ".join(filter(None, [steps, self.trainer.max_time and str(duration(self.trainer.max_time))]))
        return Caveat("budget", f"Budget: {given}, in place of the recipe's {self.model.steps:,} steps")

    def resolved(self) -> dict[str, Any]:
        """Every key with its value: what `config.yaml` holds, and what `check` accepts."""
        plain = {"trainer": self.trainer.model_dump(), "tracking": self.tracking.model_dump()}
        config = {"seed": self.seed, "name": self.name, "model": dump(self.model), "data": dump(self.data), **plain}
        for key, target in self.targets.items():
            functools.reduce(operator.getitem, key.split("."), config)["_target_"] = target
        return config


def check(config: dict[str, Any], tests: bool = True) -> Job:
    if not config.get("model") or not config.get("data"):
        raise UserError("Choose an experiment, as in: illposed run experiment=mdn. `illposed run --help` lists them.")
    root = validate(_Root, config, "")
    model, data = instantiate(root.model, "model"), instantiate(root.data, "data")
    if not isinstance(model, ModelConfig) or not isinstance(data, DataConfig):
        raise UserError("model._target_ must name a ModelConfig, and data._target_ a DataConfig.")
    if model.method.name != data.method.name:
        raise UserError(
            f"The model is for {model.method.name}, and the data for {data.method.name}. Choose both from one method."
        )
    trainer = root.trainer
    if trainer.devices > 1 and not model.trains_in_parallel:
        raise UserError("This model uses one device. Leave trainer.devices at 1, and share a sweep's runs among them.")
    if getattr(model, "batch_size", 0) % trainer.devices:
        raise UserError(f"The devices share each batch equally. Make model.batch_size a multiple of {trainer.devices}.")
    if not isinstance(model, TrainedModelConfig):
        trainer = trainer.model_copy(update={"max_steps": None, "max_time": None})
    elif trainer.max_steps is None and trainer.max_time is None:
        trainer = trainer.model_copy(
            update={"max_steps": min(model.steps, (data.embedded and model.embedded_steps) or model.steps)}
        )
    targets = dict((*_targets(root.model, "model"), *_targets(root.data, "data")))
    return Job(root.seed, root.name, model, data, trainer, root.tracking, tests, targets)


def _targets(node: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, dict) and "_target_" in node:
        yield key, node["_target_"]
        for name, value in node.items():
            yield from _targets(value, f"{key}.{name}")


def instantiate(node: dict[str, Any], key: str) -> Schema:
    """The schema that `_target_` names, filled from the other keys. Nothing but a schema is ever called."""
    module, _, name = str(node.get("_target_")).rpartition(".")
    try:
        schema = getattr(_import(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key}._target_ = {node.get('_target_')} cannot be imported: {error}. Is it installed?"
        ) from error
    if not (isinstance(schema, type) and issubclass(schema, Schema)):
        raise UserError(f"{key}._target_ = {node['_target_']} must be a subclass of illposed.core.protocol.Schema.")
    fields = {
        name: instantiate(value, f"{key}.{name}") if isinstance(value, dict) and "_target_" in value else value
        for name, value in node.items()
        if name != "_target_"
    }
    return validate(schema, fields, key)


def _import(module: str) -> ModuleType:
    """From what is installed or, failing that, from the working folder."""
    watch_imports()
    top = module.partition(".")[0]
    if top and top not in sys.modules and importlib.util.find_spec(top) is None:
        sys.path.append(str(Path.cwd()))
    return importlib.import_module(module)


def validate(schema: type[SchemaType], values: dict[str, Any], key: str) -> SchemaType:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError("\n".join(_explain(schema, problem, key) for problem in error.errors()[:5])) from None


def _explain(schema: Any, problem: Any, parent: str) -> str:
    *above, last = [parent, *map(str, problem["loc"])]
    key = ".".join(filter(None, [*above, last]))
    if problem["type"] == "extra_forbidden":
        for name in above[1:]:
            schema = (
                getattr(schema.model_fields.get(name), "annotation", schema)
                if hasattr(schema, "model_fields")
                else schema
            )
        known = [each.alias or name for name, each in getattr(schema, "model_fields", {}).items()]
        return f"There is no key {key}. " + (
            suggestion(key, [key.removesuffix(last) + name for name in known]) if known else ""
        )
    if problem["type"] == "missing":
        return f"{key} is needed. Give it as {key}=..."
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}."
    return f"{key} cannot be {problem['input']!r}: {problem['msg'].replace('Input', 'it', 1)}."


def dump(value: Any) -> Any:
    if isinstance(value, Schema):
        schema = type(value)
        fields = {each.alias or name: dump(getattr(value, name)) for name, each in schema.model_fields.items()}
        return {"_target_": f"{schema.__module__}.{schema.__qualname__}", **fields}
    if isinstance(value, list):
        return list(map(dump, value))
    return str(value) if isinstance(value, Path) else value
