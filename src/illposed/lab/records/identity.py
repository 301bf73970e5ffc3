"""A run's id: a hash of everything that decides its result, and of nothing else."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from illposed.core.errors import ChangedError
from illposed.core.io.files import visible_files
from illposed.core.io.hashing import Version, confirm_unchanged, content_digest, digest_of, digests_by_name
from illposed.core.protocol import Schema
from illposed.lab.config.job import Job, Placement
from illposed.lab.records.outputs import Outputs
from illposed.lab.records.run import Run, flatten
from illposed.lab.records.source import Source

# The device and the precision count only as chosen, and a trained model's default budgets through the budget in force.
IGNORED = {"name", "tracking.enabled", "tracking.experiment"}
IGNORED |= {"trainer.accelerator", "trainer.precision", "trainer.enable_progress_bar", "trainer.detect_anomaly"}
DEFAULT_BUDGETS = {"model.steps", "model.embedded_steps"}


def config_key(input_key: str) -> str:
    """The data's inputs go by their own keys, and the model's by their full ones."""
    return input_key if input_key.startswith("model.") else f"data.{input_key}"


def deciding_keys(config: dict[str, Any], digests: dict[str, str]) -> dict[str, Any]:
    """The flat config, with each input's digest in place of its path."""
    keys = flatten(config) | {config_key(key): digest for key, digest in digests.items()}
    lists = {config_key(key).partition("[")[0] for key in digests if "[" in key}
    has_budget = keys.get("trainer.max_steps") or keys.get("trainer.max_time")
    ignored = IGNORED | lists | (DEFAULT_BUDGETS if has_budget else set())
    return {key: value for key, value in keys.items() if key not in ignored}


class Input(NamedTuple):
    place: Path
    versions: list[Version]

    @property
    def digests(self) -> dict[str, str]:
        return digests_by_name(self.place, self.versions)


@dataclass(frozen=True)
class Identity:
    job: Job
    inputs: dict[str, Input]
    code: Source

    @classmethod
    def of(cls, job: Job) -> Self:
        named = [target.rpartition(".")[0] for target in job.targets.values()]
        defining = [schema.__module__ for schema in (*_schemas(job.model), *_schemas(job.data))]
        return cls(job, _inputs(job), Source.of([*named, *defining]))

    @cached_property
    def data(self) -> dict[str, str]:
        return {key: content_digest(each.digests) for key, each in self.inputs.items()}

    @property
    def source(self) -> dict[str, str]:
        return self.code.digests

    @property
    def keys(self) -> dict[str, Any]:
        return deciding_keys(self.job.resolved(), self.data)

    def made(self, run: Run) -> bool:
        """Whether this config and code made the run, on any device."""
        origin = run.provenance
        is_same_code = origin["source"] == self.source and not self.late_changes([run])
        return is_same_code and deciding_keys(run.config, origin["data"]) == self.keys

    def id_on(self, placement: Placement) -> str:
        return digest_of([self.keys, self.job.stages, asdict(placement), self.source])

    def run_in(self, outputs: Outputs, placement: Placement) -> Run:
        """A module that is imported by a computed name is known only once it has run, and so from the record.

        If one has changed since, the id is hashed again with its new digest. The old code still finds the old run.
        """
        run = outputs.run(self.id_on(placement))
        while run.exists and (changes := self.late_changes([run])):
            run = outputs.run(digest_of([run.id, changes]))
        return run

    def late_changes(self, runs: Iterable[Run]) -> dict[str, str | None]:
        if self.code.root is None:
            return {}
        recorded = (run.provenance.get("late_source", {}) for run in runs)
        return {name: digest for each in recorded for name, digest in self.code.late_changes(each).items()}

    def confirm_inputs(self) -> None:
        """That no input was touched since it was hashed, and that no file has joined or left one."""
        confirm_unchanged(version for each in self.inputs.values() for version in each.versions)
        if (now := _inputs(self.job)) != self.inputs:
            key = next(key for key in now | self.inputs if now.get(key) != self.inputs.get(key))
            raise ChangedError(
                f"The files of {config_key(key)} changed while in use, so no result was stored. Run it again."
            )


def _inputs(job: Job) -> dict[str, Input]:
    files = {key: (path, job.data.files(path)) for key, path in job.data.inputs().items()}
    nested = {key: path for name, value in job.data for key, path in _paths(value, name) if key != name}
    files |= {key: (path, visible_files(path)) for key, path in (nested | dict(_paths(job.model, "model"))).items()}
    return {key: Input(path, list(map(Version.of, own))) for key, (path, own) in files.items()}


def _paths(value: Any, key: str) -> Iterator[tuple[str, Path]]:
    """Every `Input` in a config, in lists and inner schemas too."""
    if isinstance(value, Path):
        yield key, value
    elif isinstance(value, list):
        yield from (found for place, each in enumerate(value) for found in _paths(each, f"{key}[{place}]"))
    elif isinstance(value, Schema):
        yield from (found for name, each in value for found in _paths(each, f"{key}.{name}"))


def _schemas(config: Schema) -> Iterator[type]:
    yield from (ancestor for ancestor in type(config).__mro__ if issubclass(ancestor, Schema))
    for _, value in config:
        if isinstance(value, Schema):
            yield from _schemas(value)
