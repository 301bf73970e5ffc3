"""`--force`: computing a run again, without losing its record until the new one is whole."""

import os
import shutil
import time

from illposed.lab.record import Record, Run

SINCE = "ILLPOSED_FORCE_SINCE"  # in the environment, so that workers inherit it
FOLDER = "forced"


def set_force(is_forced: bool) -> None:
    os.environ[SINCE] = repr(time.time()) if is_forced else ""


def is_forced(record: Record) -> bool:
    """Only what is older than the command, so that a run which a sweep needs twice is computed once."""
    since = os.environ.get(SINCE)
    return bool(since and record.exists and record.status["time"] < float(since))


def is_done(run: Run) -> bool:
    return run.is_finished and not is_forced(run)


def stand_in(run: Run) -> Run:
    """Where it is computed again. An earlier attempt that was interrupted there continues."""
    again = Run(run.folder.parents[1] / FOLDER / run.id)
    if again.is_finished:
        shutil.rmtree(again.folder)
    return again


def swap_in(again: Run, run: Run) -> None:
    """The new record keeps the names of the old."""
    for name in run.names.keys() - again.names.keys():
        again.add_name(name, run.names[name])
    old = again.folder.with_suffix(".old")
    shutil.rmtree(old, ignore_errors=True)
    run.folder.rename(old)
    again.folder.rename(run.folder)
    shutil.rmtree(old)
