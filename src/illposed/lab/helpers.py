"""Processes that work for this one. Each runs a module, with an order in JSON and a pipe each way."""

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


class Helper:
    """The leader's end."""

    def __init__(self, process: Any) -> None:
        self.process = process

    def tell(self, message: Any) -> None:
        with suppress(BrokenPipeError):  # `answer` will say so
            os.write(self.process.stdin.fileno(), f"{json.dumps(message)}\n".encode())

    def answer(self) -> Any:
        if not (line := self.process.stdout.readline()):
            raise ChildProcessError("A helper process has ended. Any message of its own is above.")
        return json.loads(line)


@contextmanager
def helping(module: str, order: Any) -> Iterator[Helper]:
    """It imports from where this process does, and so from the working folder only if this one does."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", module, json.dumps(order)]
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
        self.answers, sys.stdout = sys.stdout, sys.stderr
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in open(sys.stdin.fileno(), "rb", buffering=0):  # noqa: PTH123, SIM115  # a buffer's lock would hold up exit
            self.messages.put(json.loads(line))
        os._exit(1)

    def answer(self, message: Any) -> None:
        print(json.dumps(message), file=self.answers, flush=True)
