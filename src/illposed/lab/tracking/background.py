"""A mirror in a process of its own, which opens MLflow while this one imports PyTorch. Each takes seconds."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from illposed.lab.records.outputs import Outputs
from illposed.lab.records.run import Record
from illposed.lab.reports.terminal import log_to_stderr
from illposed.lab.tracking.mirror import Mirror
from illposed.lab.tracking.subprocesses import Helper, Leader, helping


class _Apart(Mirror):
    def __init__(self, outputs: Outputs, helper: Helper) -> None:
        super().__init__(outputs)
        self.helper = helper

    def _update(self, record: Record) -> None:
        self.helper.tell(record.id)
        self.enabled = self.helper.answer()


@contextmanager
def mirror_of_one_run(outputs: Outputs, enabled: bool, experiment: str | None) -> Iterator[Mirror]:
    if not enabled or "torch" in sys.modules:  # then there is nothing to do meanwhile
        yield Mirror(outputs, enabled, experiment)
    else:
        with helping(__name__, [str(outputs.root), experiment]) as helper:
            yield _Apart(outputs, helper)


def serve(leader: Leader) -> None:
    log_to_stderr()
    root, experiment = leader.order
    mirror = Mirror(Outputs(Path(root)), True, experiment)
    with suppress(Exception):  # the first sync will meet it again, and say so
        mirror.store.warm_up()
    while True:
        mirror.sync(mirror.outputs.run(leader.messages.get()))
        leader.answer(mirror.enabled)
