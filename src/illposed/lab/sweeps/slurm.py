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
PATIENCE = 3  # polls: a result can take a while to show on a shared file system


def while_queued(launch: Callable[[], Any], folder: Path) -> Any:
    """What `launch` returns, unless it is still waiting when none of its jobs is in the queue."""
    earlier, outcome = _jobs(folder), Future[Any]()

    def call() -> None:
        try:
            outcome.set_result(launch())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()  # nothing can stop it, so it must not hold up the exit
    absences = 0
    while wait([outcome], POLL_SECONDS).not_done:
        ours, queued = _jobs(folder) - earlier, _queued()
        absences = absences + 1 if ours and queued is not None and not ours & queued else 0
        if absences == PATIENCE:
            raise UserError(
                f"Slurm job {min(ours)} has left the queue with no result: it was cancelled, or ran out of time or "
                f"memory. Its log is in {folder}.\nRepeat the command to continue."
            )
    return outcome.result()


def _jobs(folder: Path) -> set[str]:
    """An array counts as one."""
    return {found[1] for each in folder.glob("*") if (found := re.match(r"([0-9]+)(_|$)", each.name))}


def _queued() -> set[str] | None:
    """None if the controller does not answer."""
    command = ["squeue", "--noheader", "--all", f"--user={getpass.getuser()}", "--format=%F"]
    try:
        return set(subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split())
    except (OSError, subprocess.SubprocessError):
        return None
