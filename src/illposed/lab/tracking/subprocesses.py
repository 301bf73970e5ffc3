"""Processes that work for this one. Each runs a module's `serve`, with an order in JSON and a pipe each way."""

import importlib
import io
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from subprocess import PIPE
from typing import Any

MARK = b"answer: "


class Helper:
    """The leader's end."""

    def __init__(self, process: Any) -> None:
        self.process = process

    def tell(self, message: Any) -> None:
        with suppress(BrokenPipeError):  # `answer` will say so
            os.write(self.process.stdin.fileno(), f"{json.dumps(message)}\n".encode())

    def answer(self) -> Any:
        for line in self.process.stdout:
            if MARK in line:  # and not something that a library printed as it was imported
                return json.loads(line.partition(MARK)[2])
        raise ChildProcessError("A helper process has ended. Any message of its own is above.")


@contextmanager
def helping(module: str, order: Any) -> Iterator[Helper]:
    """It imports from where this process does, and so from the working folder only if this one does."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", __name__, json.dumps(order), module]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True) as process:
        try:
            yield Helper(process)
        finally:
            process.kill()


class Leader:
    """The helper's end. The helper lives until its leader ends it or is gone, and heeds no signal to stop."""

    def __init__(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        self.order, self.messages = json.loads(sys.argv[1]), SimpleQueue[Any]()
        # The pipes move aside: on Windows, loading a library waits for any read of standard input to end.
        self.input, self.output = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in io.FileIO(self.input):
            self.messages.put(json.loads(line))
        os._exit(1)

    def answer(self, message: Any) -> None:
        os.write(self.output, MARK + f"{json.dumps(message)}\n".encode())


if __name__ == "__main__":
    leader = Leader()  # first, so that a leader's death is noticed during the imports too
    importlib.import_module(sys.argv[2]).serve(leader)
