"""`--force`: computing a run again, without losing its record until the new one is whole."""

import logging
import os
import shutil

from illposed.core.io.files import read_json
from illposed.core.io.hashing import digest_of, file_digest
from illposed.core.saved import WEIGHTS
from illposed.lab.records.run import Record, Run

log = logging.getLogger(__name__)
SINCE = "ILLPOSED_FORCE_SINCE"  # when the forced command began; in the environment, so workers inherit it
FOLDER = "forced"


def is_forced(record: Record) -> bool:
    """Whether `--force` applies to this record.

    It applies only to records that are older than the command, so a run that a sweep needs twice is computed once.
    """
    since = os.environ.get(SINCE)
    return bool(since and record.exists and record.status["time"] < float(since))


def is_done(run: Run) -> bool:
    return run.is_finished and not is_forced(run)


def stand_in(run: Run) -> Run:
    """The folder in which a forced run is computed again. An interrupted attempt that is there will continue."""
    again = Run(run.folder.parents[1] / FOLDER / run.id)
    if again.is_finished:
        shutil.rmtree(again.folder)
    return again


def swap_in(again: Run, run: Run) -> None:
    """Replaces the record `run` with its finished stand-in `again`, which inherits its names."""
    for name in run.names.keys() - again.names.keys():
        again.add_name(name, run.names[name])
    old, is_needed = Run(again.folder.with_suffix(".old")), _old_weights_are_needed(run, again)
    shutil.rmtree(old.folder, ignore_errors=True)
    run.folder.rename(old.folder)
    again.folder.rename(run.folder)
    if is_needed:
        (old.folder / "names.json").unlink(missing_ok=True)
        kept = old.folder.rename(run.folder.with_name(digest_of([run.id, old.provenance["token"]])))
        log.info("Other runs were made on its earlier weights, so that record is kept as %s.", kept.name)
    else:
        shutil.rmtree(old.folder)


def _old_weights_are_needed(run: Run, again: Run) -> bool:
    """Whether the old record must be kept: another run used its weights, as a backbone's, and the new ones differ."""
    old, new = (file_digest(file) if (file := each.model / WEIGHTS).exists() else None for each in (run, again))
    provenances = map(read_json, run.folder.parent.glob("*/provenance.json"))
    return old != new and any(old in provenance["data"].values() for provenance in provenances)
