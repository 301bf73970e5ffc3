"""A small process that ends a sweep's workers when the command is gone, however it went and however far they had got.

A worker that watched for itself could not do so while it is starting, or if it were never given a task. So workers
inherit a mark in their environment, and the reaper waits on a pipe whose other end only the command holds.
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
GRACE_SECONDS = 2  # to save a checkpoint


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
    mark, nowhere = uuid.uuid4().hex, subprocess.DEVNULL
    command = [sys.executable, "-P", __file__, mark]
    return mark, subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True
    )


def _marked(mark: str) -> list[psutil.Process]:
    return [each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get(MARK) == mark]


def _reap(mark: str) -> None:
    sys.stdin.buffer.read()
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for worker in (workers := _marked(mark)):
            with suppress(psutil.Error):
                stop(worker)
        psutil.wait_procs(workers, GRACE_SECONDS)


if __name__ == "__main__":
    _reap(sys.argv[1])
