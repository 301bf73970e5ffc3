"""A small watchdog process that ends a sweep's workers once the command is gone, even after `kill -9`.

A worker cannot watch its parent while it is still starting, or if it is never given a task. So workers inherit a mark
in their environment. The reaper waits on a pipe that only the command holds open, and when that closes it ends every
process that has the mark.
"""

import functools
import os
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

MARK = "ILLPOSED_WORKER_OF"
GRACE_SECONDS = 2  # how long a worker gets to save a checkpoint


@contextmanager
def tied_to_this_process() -> Iterator[None]:
    """Processes that are started inside the block do not outlive this one."""
    os.environ[MARK] = _reaper()[0]
    try:
        yield
    finally:
        del os.environ[MARK]


@functools.cache
def _reaper() -> tuple[str, subprocess.Popen[bytes]]:
    """Starts the reaper, once, and returns its mark and its process."""
    mark, nowhere = uuid.uuid4().hex, subprocess.DEVNULL
    command = [sys.executable, "-P", __file__, mark]
    return mark, subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True
    )


def _marked(mark: str) -> list[psutil.Process]:
    return [each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get(MARK) == mark]


def _reap(mark: str) -> None:
    """Waits for the command to end. Then it asks the workers to stop, and kills those that do not."""
    sys.stdin.buffer.read()
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for worker in (workers := _marked(mark)):
            with suppress(psutil.Error):
                stop(worker)
        psutil.wait_procs(workers, GRACE_SECONDS)


if __name__ == "__main__":
    _reap(sys.argv[1])
