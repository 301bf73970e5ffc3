"""MLflow as a mirror of the folders. Mirroring can be repeated at any time, and its failure loses nothing."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from illposed.core.errors import UserError
from illposed.core.io.hashing import digest_of
from illposed.core.progress import progress
from illposed.lab.records.outputs import Outputs
from illposed.lab.records.provenance import without_credentials
from illposed.lab.records.run import Record, Run
from illposed.lab.records.sweep import Sweep
from illposed.lab.tracking.copier import Copier, status_of
from illposed.lab.tracking.store import Store

log = logging.getLogger(__name__)
BACKLOG_SECONDS = 4


class Mirror:
    """Keeps MLflow up to date with the outputs folder.

    Opening MLflow takes seconds. So the store keeps a receipt for each record that it has copied, and MLflow is opened
    only if a record differs from its receipt.
    """

    def __init__(self, outputs: Outputs, enabled: bool = True, experiment: str | None = None) -> None:
        self.outputs, self.store = outputs, Store(outputs)
        self.enabled, self.experiment = enabled, experiment
        self.was_asked = False
        self.sweep: Sweep | None = None  # the parent of the runs that are being computed

    def sync(self, record: Record) -> None:
        """Copies one run or sweep, if MLflow's copy is out of date."""
        with self.forgiving():
            if self.enabled and (self._may_have_lost_copies() or self._is_out_of_date(record)):
                self._update(record)

    def sync_all(self, keep_going: Callable[[], bool] = lambda: True) -> None:
        """Copies every record that is out of date, until `keep_going` returns False."""
        self._catch_up(self._copier, self._records(), keep_going)

    def correct_statuses(self) -> None:
        """Marks as killed the runs that MLflow still shows as running though their process has died."""
        with self.forgiving():
            if self.enabled and self._wrongly_running():
                _ = self._copier  # opening it corrects them

    def forget(self, run: Run) -> None:
        """Deletes MLflow's copy of a run."""
        with self.forgiving():
            if self.enabled and self.store.receipt(run):
                self._copier.delete(run)

    def _update(self, record: Record) -> None:
        copier = self._copier
        if self._is_out_of_date(record):
            self._copy(copier, record, self.experiment, lambda: True, self.sweep)
            (self.store.backlog / record.id).unlink(missing_ok=True)
        if record.state != "running" and self.sweep in (None, record):  # the command's own work is done
            self._work_off_backlog(copier)

    def _may_have_lost_copies(self) -> bool:
        """Whether the store may have lost what the receipts list. A server is asked only once in a command."""
        was_asked, self.was_asked = self.was_asked, True
        return not was_asked and not self.store.seems_whole()

    def _records(self) -> list[Record]:
        """All records, newest first. Sweeps come before runs, so that their members are copied once, as children."""
        return [*reversed(self.outputs.sweeps()), *reversed(self.outputs.runs())]

    def _work_off_backlog(self, copier: Copier) -> None:
        """Spends a few seconds on the records that the store has lost. All of them could take minutes."""
        if lost := {file.name for file in self.store.backlog.glob("*")}:
            records, deadline = self._records(), time.monotonic() + BACKLOG_SECONDS
            for gone in lost - {record.id for record in records}:
                (self.store.backlog / gone).unlink(missing_ok=True)
            self._catch_up(copier, [each for each in records if each.id in lost], lambda: time.monotonic() < deadline)
            if left := len(list(self.store.backlog.glob("*"))):
                log.info(
                    "MLflow's store is being rebuilt, with %s records to go. `illposed sync` ends it.", f"{left:,}"
                )

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        """Turns any error inside the block into a warning, and switches the mirror off for the rest of the command."""
        try:
            yield
        except Exception as error:
            self.enabled = False
            reason = without_credentials(f"{self.store.server or self.store.database} could not be updated: {error}")
            log.warning("MLflow at %.300s\nThe run folder is whole. Repeat the command later to mirror it.", reason)

    @cached_property
    def _copier(self) -> Copier:
        copier = Copier(self.store)
        copier.notice_reset()
        self._catch_up(copier, self._wrongly_running())
        return copier

    def _is_out_of_date(self, record: Record) -> bool:
        receipt = self.store.receipt(record)
        if isinstance(record, Sweep) and receipt.get("members") != _members_digest(record):
            return True
        return record.state == "running" or receipt.get("shown") != status_of(record)

    def _wrongly_running(self) -> list[Record]:
        records: list[Record] = [*self.outputs.runs(), *self.outputs.sweeps()]
        marked = (each for each in records if self.store.receipt(each).get("shown", {}).get("state") == "running")
        return [record for record in marked if record.state != "running"]

    def _catch_up(
        self, copier: Copier, records: Sequence[Record], keep_going: Callable[[], bool] = lambda: True
    ) -> None:
        for record in progress(records, "MLflow", unit=" records"):
            if not keep_going():
                return
            try:
                tracking = (record.config if isinstance(record, Run) else record.provenance)["tracking"]
                is_due = (tracking["enabled"] or self.store.receipt(record)) and self._is_out_of_date(record)
                if is_due and not self._copy(copier, record, tracking["experiment"], keep_going):
                    return
            except UserError as error:  # one damaged record must not keep the others out
                log.warning("%s", error)
            (self.store.backlog / record.id).unlink(missing_ok=True)

    def _copy(
        self,
        copier: Copier,
        record: Record,
        experiment: str | None,
        keep_going: Callable[[], bool],
        sweep: Sweep | None = None,
    ) -> bool:
        """Copies a run, or a sweep and its runs. Returns False if `keep_going` stopped it before the end."""
        if isinstance(record, Run):
            copier.copy_run(record, experiment, sweep)
        elif isinstance(record, Sweep):
            members, parent = _members_digest(record), copier.copy_sweep(record, experiment)
            for run in progress(record.runs(), "MLflow", unit=" runs"):
                if not keep_going():
                    return False
                if self._is_out_of_date(run) or parent not in self.store.receipt(run)["parents"]:
                    copier.copy_run(run, experiment, record)
                (self.store.backlog / run.id).unlink(missing_ok=True)
            self.store.note(record, members=members)
        return True


def _members_digest(sweep: Sweep) -> str:
    """A digest that changes whenever the status of one of the sweep's runs does."""
    return digest_of([status_of(run) for run in sweep.runs()])
