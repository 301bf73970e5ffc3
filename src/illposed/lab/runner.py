"""From a job to its finished run: found, continued or computed."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from illposed.core.errors import UserError
from illposed.lab import interrupts
from illposed.lab.config import Job
from illposed.lab.digests import confirm_source
from illposed.lab.hardware import Machine
from illposed.lab.identity import Identity, source_places
from illposed.lab.outputs import Outputs
from illposed.lab.provenance import provenance, without_credentials
from illposed.lab.record import Point, Run
from illposed.lab.tracking import Mirror

if TYPE_CHECKING:
    import pandas as pd

    from illposed.core.learner import Data, Learner

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, job: Job, outputs: Outputs, mirror: Mirror) -> None:
        self.job, self.outputs, self.mirror = job, outputs, mirror
        self.identity = Identity.of(job)
        self.run = outputs.run(self.identity.id_on(Machine.recall(outputs.cache).place(job)))
        self.computed = False

    def finish(self, on_validation: Callable[[Point], None] = lambda point: None) -> Run:
        if not self.run.is_finished:
            self._compute(on_validation)
        if not self.computed:
            self.run.add_name(self.job.name)
        shutil.rmtree(self.run.checkpoint.parent, ignore_errors=True)
        self.mirror.sync(self.run)
        return self.run

    def _compute(self, on_validation: Callable[[Point], None]) -> None:
        job, data = self.job, self.job.data.build()
        machine = Machine.probe(self.outputs.cache)
        placement = machine.place(job)
        run = self.run = self.outputs.run(self.identity.id_on(placement))
        with self._turn():
            if run.is_finished:
                return
            from illposed.lab import engine

            notes = [*data.notes, *filter(None, [job.budget_note])]
            log.info(
                "\n".join([f"Run {run.id}: {job.method.name} on {placement.device}, {placement.precision}", *notes])
            )
            module = engine.build(job, data)
            self._confirm_source()
            with interrupts.deferred(), self._recording_failure():
                run.begin(job.resolved(), provenance(run, self.identity, machine, placement))
                run.add_name(job.name)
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
        self._confirm_source()
        run.finish(result)

    def _confirm_source(self) -> None:
        for place in source_places(self.job).values():
            confirm_source(place)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        lock = self.outputs.lock(self.run.id)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            log.warning("Another process is computing run %s. Waiting for it.", self.run.id)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if (self.run.folder / "provenance.json").exists() and not self.run.is_finished:
                interrupted = not isinstance(error, Exception)
                self.run.set_status("failed", cause=cause_of(error), interrupted=interrupted)
                self.mirror.sync(self.run)
            raise


def cause_of(error: BaseException) -> str:
    if not isinstance(error, Exception):
        return "stopped by a signal"
    return without_credentials(str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}")
