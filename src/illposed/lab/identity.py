"""A run's id: a hash of everything that decides its result, and of nothing else."""

import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from illposed.core.hashing import content_digest, digest_of
from illposed.core.protocol import Schema
from illposed.lab.config import Job, Placement
from illposed.lab.record import Run, flatten
from illposed.lab.source import PACKAGE, source_digest

# Default budgets count only through the budget in force, and the device and precision only as chosen.
IGNORED = {"name", "tracking.enabled", "tracking.experiment", "model.steps", "model.embedded_steps"}
IGNORED |= {"trainer.accelerator", "trainer.precision", "trainer.enable_progress_bar", "trainer.detect_anomaly"}
SHARED_SOURCE = {f"illposed.lab.{name}": PACKAGE / "lab" / f"{name}.py" for name in ("engine", "parallel")}
SHARED_SOURCE["illposed.core"] = PACKAGE / "core"


def deciding_keys(config: dict[str, Any], data_digests: dict[str, str]) -> dict[str, Any]:
    """The flat config, with each input's digest in place of its path."""
    keys = flatten(config) | {f"data.{key}": digest for key, digest in data_digests.items()}
    return {key: value for key, value in keys.items() if key not in IGNORED}


@dataclass(frozen=True)
class Identity:
    job: Job
    data: dict[str, str]
    source: dict[str, str]

    @classmethod
    def of(cls, job: Job) -> Self:
        data = {key: content_digest(path, job.data.files(path)) for key, path in job.data.inputs().items()}
        return cls(job, data, {name: source_digest(place) for name, place in source_places(job).items()})

    @property
    def keys(self) -> dict[str, Any]:
        return deciding_keys(self.job.resolved(), self.data)

    def made(self, run: Run) -> bool:
        """On whatever device."""
        origin = run.provenance
        return origin["source"] == self.source and deciding_keys(run.config, origin["data"]) == self.keys

    def id_on(self, placement: Placement) -> str:
        return digest_of([self.keys, self.job.stages, asdict(placement), self.source])


def source_places(job: Job) -> dict[str, Path]:
    """The package of every schema in the config and of its ancestors, and the shared code that computes."""
    places = dict(SHARED_SOURCE)
    for schema in (*_schemas(job.model), *_schemas(job.data)):
        module = sys.modules[schema.__module__]
        file = Path(str(module.__file__))
        places |= {module.__package__: file.parent} if module.__package__ else {module.__name__: file}
    return places


def _schemas(config: Schema) -> Iterator[type]:
    yield from (ancestor for ancestor in type(config).__mro__ if issubclass(ancestor, Schema))
    for _, value in config:
        if isinstance(value, Schema):
            yield from _schemas(value)
