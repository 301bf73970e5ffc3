"""From a job to its finished run: found, continued or computed."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from illposed.core.errors import UserError
from illposed.core.hashing import digest_of
from illposed.lab import interrupts
from illposed.lab.config import Job, dump
from illposed.lab.hardware import Machine
from illposed.lab.identity import Identity, source_places
from illposed.lab.outputs import Outputs
from illposed.lab.provenance import provenance, without_credentials
from illposed.lab.record import Point, Record, Run
from illposed.lab.source import confirm_source
from illposed.lab.tracking import Mirror

if TYPE_CHECKING:
    import pandas as pd

    from illposed.core.learner import Data, Learner

log = logging.getLogger(__name__)
DATA_KEPT = 2


class Workbench:
    """What the runs of one process share: where they go, what has been said, and the data last loaded."""

    def __init__(self, outputs: Outputs, mirror: Mirror) -> None:
        self.outputs, self.mirror = outputs, mirror
        self.said: set[str] = set()
        self.loaded: dict[str, Data] = {}

    def data(self, identity: Identity) -> "Data":
        key = digest_of([dump(identity.job.data), identity.data])
        self.loaded[key] = self.loaded.pop(key) if key in self.loaded else identity.job.data.build()
        self.loaded = dict(list(self.loaded.items())[-DATA_KEPT:])
        return self.loaded[key]

    def say_once(self, lines: list[str]) -> None:
        for line in lines:
            if line not in self.said:
                log.info("%s", line)
        self.said.update(lines)


class Runner:
    def __init__(self, job: Job, bench: Workbench) -> None:
        self.job, self.bench, self.outputs, self.mirror = job, bench, bench.outputs, bench.mirror
        self.identity = Identity.of(job)
        self.run = self.outputs.run(self.identity.id_on(Machine.recall(self.outputs.cache).place(job)))
        self.computed = False

    def finish(
        self,
        on_start: Callable[[Run], None] = lambda run: None,
        on_validation: Callable[[Point], None] = lambda point: None,
    ) -> Run:
        if not self.run.is_finished:
            self._compute(on_start, on_validation)
        if not self.computed:
            self.run.add_name(self.job.name)
        shutil.rmtree(self.run.checkpoint.parent, ignore_errors=True)
        self.mirror.sync(self.run)
        return self.run

    def _compute(self, on_start: Callable[[Run], None], on_validation: Callable[[Point], None]) -> None:
        job, data = self.job, self.bench.data(self.identity)
        machine = Machine.probe(self.outputs.cache)
        placement = machine.place(job)
        run = self.run = self.outputs.run(self.identity.id_on(placement))
        with self.outputs.turn(run):
            if run.is_finished:
                return
            from illposed.lab import engine

            notes = [*data.notes, *job.model.notes, *filter(None, [job.budget_note])]
            self.bench.say_once([f"{job.method.name} on {placement.device}, {placement.precision}", *notes])
            module = engine.build(job, data)
            confirm_source(source_places(self.job).values())
            with interrupts.deferred(), self._recording_failure():
                run.begin(job.resolved(), provenance(run, self.identity, machine, placement))
                run.add_name(job.name)
                on_start(run)
                if job.trains:
                    self.mirror.sync(run)
                hooks = engine.Hooks(lambda: self.mirror.sync(run), on_validation)
                result, scores = engine.compute(job, module, data, placement, run, hooks)
                self._store(module, data, scores, result | {"notes": notes})
                self.computed = True

    def _store(self, module: "Learner", data: "Data", scores: "pd.DataFrame", result: dict[str, Any]) -> None:
        from illposed.lab.figures import save_figures, training_figures
        from illposed.lab.pyfunc import describe_for_mlflow

        run = self.run
        module.eval().save(run.model)
        describe_for_mlflow(run.model)
        if self.job.tests:
            scores.to_parquet(run.folder / "scores.parquet", index=False)
            save_figures({**module.figures(data, scores), **training_figures(run, result)}, run.folder / "figures")
        confirm_source(source_places(self.job).values())
        run.finish(result)

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if (self.run.folder / "provenance.json").exists() and not self.run.is_finished:
                mark_failed(self.run, error)
                self.mirror.sync(self.run)
            raise


def mark_failed(record: Record, error: BaseException) -> None:
    record.set_status("failed", cause=cause_of(error), interrupted=not isinstance(error, Exception))


def cause_of(error: BaseException) -> str:
    if not isinstance(error, Exception):
        return "stopped by a signal"
    return without_credentials(str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}")
