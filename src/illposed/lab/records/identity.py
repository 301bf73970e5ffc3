"""A run's id: a hash of everything that decides its result, and of nothing else."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from illposed.core.errors import ChangedError
from illposed.core.io.files import visible_files
from illposed.core.io.hashing import Version, confirm_unchanged, content_digest, digest_of, digests_by_name
from illposed.core.own_code import CODE
from illposed.core.parts import targets_in
from illposed.core.protocol import Schema
from illposed.core.saved import MANIFEST, WEIGHTS
from illposed.lab.config.job import Job, Placement
from illposed.lab.config.schemas import BUDGET_KEYS
from illposed.lab.records.arguments import files_in_arguments
from illposed.lab.records.outputs import Outputs
from illposed.lab.records.run import OUTSIDE_DATA, Record, Run, flatten
from illposed.lab.records.source import Source, place_of

# The device and the precision count only as chosen, and a trained model's default budgets through the budget in force.
IGNORED = {"name", "tracking.enabled", "tracking.experiment"}
IGNORED |= {"trainer.accelerator", "trainer.precision", "trainer.enable_progress_bar", "trainer.detect_anomaly"}
IGNORED |= {"trainer.enable_model_summary", "trainer.default_root_dir"}
DEFAULT_BUDGETS = {"model.steps", "model.embedded_steps"}
RecordType = TypeVar("RecordType", bound=Record)


def config_key(input_key: str) -> str:
    """The config's key for an input. Those of the data are recorded without the `data.` in front."""
    return input_key if input_key.startswith(OUTSIDE_DATA) else f"data.{input_key}"


def deciding_keys(config: dict[str, Any], digests: dict[str, str]) -> dict[str, Any]:
    """The flat config, with each input's digest in place of its path."""
    keys = flatten(config) | {config_key(key): digest for key, digest in digests.items()}
    lists = {config_key(key).partition("[")[0] for key in digests if "[" in key}
    has_budget = any(keys.get(f"trainer.{key}") for key in BUDGET_KEYS)
    ignored = IGNORED | lists | (DEFAULT_BUDGETS if has_budget and not config.get("lightning") else set())
    return {key: value for key, value in keys.items() if key not in ignored and not key.startswith("logger.")}


class Input(NamedTuple):
    """A file or a folder that a run reads, with each file as it was when it was hashed."""

    place: Path
    versions: list[Version]

    @property
    def digests(self) -> dict[str, str]:
        return digests_by_name(self.place, self.versions)


@dataclass(frozen=True)
class Identity:
    """What a job's id is made from: its config, the content of its inputs, and its code."""

    job: Job
    inputs: dict[str, Input]
    code: Source

    @classmethod
    def of(cls, job: Job) -> Self:
        # A model that is evaluated runs from the copy of its code that is among the inputs.
        config = job.resolved() | {"logger": None} | ({"model": None} if job.evaluates else {})
        targets = {key: target for key, target in job.targets.items() if config[key.partition(".")[0]]}
        named = [target.rpartition(".")[0] for target in targets.values()]
        of_model = [each for each in _schemas(job.model) if not job.evaluates or place_of(each.__module__)]
        defining = [schema.__module__ for schema in (*of_model, *_schemas(job.data))]
        parts = [target for target in targets_in(config) if target not in targets.values()]
        return cls(job, _inputs(job) | _hashed(files_in_arguments(job)), Source.of([*named, *defining], parts))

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
        """The folder that this job's run has, or will have.

        A module that the user imports by a computed name cannot be in the id: it is known only once it has run, and so
        from the record. If one has changed since, the id is hashed again with its new digest.
        """
        return self.past_late_changes(outputs.run(self.id_on(placement)), lambda run: [run])

    def past_late_changes(self, record: RecordType, runs_of: Callable[[RecordType], list[Run]]) -> RecordType:
        while record.exists and (changes := self.late_changes(runs_of(record))):
            record = type(record)(record.folder.with_name(digest_of([record.id, changes])))
        return record

    def late_changes(self, runs: Iterable[Run]) -> dict[str, str | None]:
        if self.code.root is None:
            return {}
        recorded = (run.provenance.get("late_source", {}) for run in runs)
        return {name: digest for each in recorded for name, digest in self.code.late_changes(each).items()}

    def confirm_inputs(self) -> None:
        """Makes sure that no input was touched since it was hashed, and that no file has joined or left one."""
        confirm_unchanged(version for each in self.inputs.values() for version in each.versions)
        if key := next((key for key, now in _inputs(self.job).items() if now != self.inputs.get(key)), None):
            raise ChangedError(
                f"The files of {config_key(key)} changed while in use, so no result was stored. Run it again."
            )


def _inputs(job: Job) -> dict[str, Input]:
    files = {key: (path, job.data.files(path)) for key, path in job.data.inputs().items()}
    nested = {key: path for name, value in job.data for key, path in _paths(value, name) if key != name}
    files |= {key: (path, visible_files(path)) for key, path in (nested | dict(_paths(job.model, "model"))).items()}
    for key, earlier in (("init_from", job.init_from), ("evaluate", job.evaluates)):
        if earlier:
            weights, manifest, code = (earlier.folder / name for name in (WEIGHTS, MANIFEST, CODE))
            files |= {key: (weights, [weights])} if weights.exists() else {}
            files[f"{key}.manifest"] = manifest, [manifest]
            files |= {f"{key}.code": (code, visible_files(code))} if code.exists() and key == "evaluate" else {}
    return _hashed(files)


def _hashed(files: dict[str, tuple[Path, list[Path]]]) -> dict[str, Input]:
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
