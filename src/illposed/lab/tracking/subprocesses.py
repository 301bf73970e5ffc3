"""Helper processes. Each runs a module's `serve(leader)`, and exchanges lines of JSON with its parent."""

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

ANSWER_PREFIX = b"answer: "


class Helper:
    """A helper process, as its parent sees it."""

    def __init__(self, process: Any) -> None:
        self.process = process

    def tell(self, message: Any) -> None:
        with suppress(BrokenPipeError):  # the helper has died, which `answer` reports
            os.write(self.process.stdin.fileno(), f"{json.dumps(message)}\n".encode())

    def answer(self) -> Any:
        """Waits for the helper's next answer."""
        for line in self.process.stdout:
            if ANSWER_PREFIX in line:  # other lines are what a library printed as it was imported
                return json.loads(line.partition(ANSWER_PREFIX)[2])
        raise ChildProcessError("A helper process has ended. Any message of its own is above.")


@contextmanager
def helping(module: str, order: Any) -> Iterator[Helper]:
    """Starts a helper that runs `module.serve`, with `order` as its argument, and kills it after the block.

    It has this process's `sys.path`, so it imports from the working folder only if this one does.
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", __name__, json.dumps(order), module]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True) as process:
        try:
            yield Helper(process)
        finally:
            process.kill()


class Leader:
    """The parent, as its helper sees it: `order` is the helper's argument, and `messages` what `Helper.tell` sends.

    The helper ignores SIGINT and SIGTERM. It ends when its parent kills it or is gone.
    """

    def __init__(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        self.order, self.messages = json.loads(sys.argv[1]), SimpleQueue[Any]()
        # The pipes get other descriptors: on Windows, loading a library blocks while standard input is being read.
        self.input, self.output = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in io.FileIO(self.input):
            self.messages.put(json.loads(line))
        os._exit(1)

    def answer(self, message: Any) -> None:
        os.write(self.output, ANSWER_PREFIX + f"{json.dumps(message)}\n".encode())


if __name__ == "__main__":
    leader = Leader()  # first, so that a leader's death is noticed during the imports too
    importlib.import_module(sys.argv[2]).serve(leader)
