"""MLflow as a mirror of the folders. Mirroring can be repeated at any time, and its failure loses nothing."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from illposed.core.errors import UserError
from illposed.core.hashing import digest_of
from illposed.lab.copier import Copier, shown
from illposed.lab.outputs import Outputs
from illposed.lab.provenance import without_credentials
from illposed.lab.record import Record, Run
from illposed.lab.store import Store
from illposed.lab.sweeps.record import Sweep

log = logging.getLogger(__name__)


class Mirror:
    """Decides what is out of date from the store's receipts, and opens MLflow only if something is."""

    def __init__(self, outputs: Outputs, enabled: bool = True, experiment: str | None = None) -> None:
        self.outputs, self.store = outputs, Store(outputs)
        self.enabled, self.experiment = enabled, experiment
        self.sweep: Sweep | None = None  # the parent of the runs that are being computed

    def sync(self, record: Record) -> None:
        with self._forgiving():
            if self.enabled and self._is_behind(record):
                self._update(record)

    def sync_all(self) -> None:
        self._catch_up(self._copier, [*self.outputs.runs(), *self.outputs.sweeps()])

    def correct_statuses(self) -> None:
        """A killed process leaves its run marked as running."""
        with self._forgiving():
            if self.enabled and self._wrongly_running():
                _ = self._copier  # opening it corrects them

    def forget(self, run: Run) -> None:
        with self._forgiving():
            if self.enabled and self.store.receipt(run):
                self._copier.delete(run)

    def _update(self, record: Record) -> None:
        self._copy(self._copier, record, self.experiment)

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.enabled = False
            reason = without_credentials(f"{self.store.uri} could not be updated: {error}")
            log.warning("MLflow at %.300s\nThe run folder is whole. Repeat the command later to mirror it.", reason)

    @cached_property
    def _copier(self) -> Copier:
        is_new = not self.store.exists
        copier = Copier(self.store)
        self._catch_up(copier, [*self.outputs.runs(), *self.outputs.sweeps()] if is_new else self._wrongly_running())
        return copier

    def _is_behind(self, record: Record) -> bool:
        receipt = self.store.receipt(record)
        if isinstance(record, Sweep) and receipt.get("members") != _members(record):
            return True
        return record.state == "running" or receipt.get("shown") != shown(record)

    def _wrongly_running(self) -> list[Record]:
        records: list[Record] = [*self.outputs.runs(), *self.outputs.sweeps()]
        marked = (each for each in records if self.store.receipt(each).get("shown", {}).get("state") == "running")
        return [record for record in marked if record.state != "running"]

    def _catch_up(self, copier: Copier, records: Sequence[Record]) -> None:
        for record in records:
            try:
                tracking = (record.config if isinstance(record, Run) else record.provenance)["tracking"]
                if (tracking["enabled"] or self.store.receipt(record)) and self._is_behind(record):
                    self._copy(copier, record, tracking["experiment"])
            except UserError as error:  # one damaged record must not keep the others out
                log.warning("%s", error)

    def _copy(self, copier: Copier, record: Record, experiment: str | None) -> None:
        if isinstance(record, Run):
            copier.copy_run(record, experiment, self.sweep)
        elif isinstance(record, Sweep):
            members, parent = _members(record), copier.copy_sweep(record, experiment)
            for run in record.runs():
                if self._is_behind(run) or parent not in self.store.receipt(run)["parents"]:
                    copier.copy_run(run, experiment, record)
            self.store.note(record, members=members)


def _members(sweep: Sweep) -> str:
    return digest_of([shown(run) for run in sweep.runs()])
