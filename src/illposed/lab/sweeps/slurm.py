"""Noticing that Slurm's jobs have died. submitit learns it only from accounting, which many clusters lack."""

import getpass
import re
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from illposed.core.errors import UserError

POLL_SECONDS = 10
POLLS_BEFORE_GIVING_UP = 3  # a result can take a while to show on a shared file system


def while_queued(launch: Callable[[], Any], folder: Path) -> Any:
    """Calls `launch`, which submits jobs and waits for them. Raises if all of them leave the queue and it waits on.

    `folder` is where submitit keeps the jobs' files.
    """
    earlier, outcome = _jobs(folder), Future[Any]()

    def call() -> None:
        try:
            outcome.set_result(launch())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()  # a daemon, since `launch` cannot be cancelled
    absences = 0
    while wait([outcome], POLL_SECONDS).not_done:
        ours, queued = _jobs(folder) - earlier, _queued()
        absences = absences + 1 if ours and queued is not None and not ours & queued else 0
        if absences == POLLS_BEFORE_GIVING_UP:
            raise UserError(
                f"Slurm job {min(ours)} has left the queue with no result: it was cancelled, or ran out of time or "
                f"memory. Its log is in {folder}.\nRepeat the command to continue."
            )
    return outcome.result()


def _jobs(folder: Path) -> set[str]:
    """The ids of the jobs that have files in submitit's folder. A job array has one id."""
    return {found[1] for each in folder.glob("*") if (found := re.match(r"([0-9]+)(_|$)", each.name))}


def _queued() -> set[str] | None:
    """The ids of this user's jobs in the queue, or None if Slurm's controller does not answer."""
    command = ["squeue", "--noheader", "--all", f"--user={getpass.getuser()}", "--format=%F"]
    try:
        return set(subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split())
    except (OSError, subprocess.SubprocessError):
        return None
