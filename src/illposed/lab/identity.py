"""A run's id: a hash of everything that decides its result, and of nothing else."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from illposed.core.errors import ChangedError
from illposed.core.hashing import Version, confirm_unchanged, content_digest, digest_of, digests_by_name
from illposed.core.protocol import Schema
from illposed.lab.config import Job, Placement
from illposed.lab.outputs import Outputs
from illposed.lab.record import Run, flatten
from illposed.lab.source import Source

# Default budgets count only through the budget in force, and the device and precision only as chosen.
IGNORED = {"name", "tracking.enabled", "tracking.experiment", "model.steps", "model.embedded_steps"}
IGNORED |= {"trainer.accelerator", "trainer.precision", "trainer.enable_progress_bar", "trainer.detect_anomaly"}


def deciding_keys(config: dict[str, Any], data_digests: dict[str, str]) -> dict[str, Any]:
    """The flat config, with each input's digest in place of its path."""
    keys = flatten(config) | {f"data.{key}": digest for key, digest in data_digests.items()}
    return {key: value for key, value in keys.items() if key not in IGNORED}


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
        return cls(job, _inputs(job), Source.of([*_schemas(job.model), *_schemas(job.data)]))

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
            raise ChangedError(f"The files of data.{key} changed while in use, so no result was stored. Run it again.")


def _inputs(job: Job) -> dict[str, Input]:
    return {key: Input(path, list(map(Version.of, job.data.files(path)))) for key, path in job.data.inputs().items()}


def _schemas(config: Schema) -> Iterator[type]:
    yield from (ancestor for ancestor in type(config).__mro__ if issubclass(ancestor, Schema))
    for _, value in config:
        if isinstance(value, Schema):
            yield from _schemas(value)
