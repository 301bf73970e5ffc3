"""What every source of images hands to a model."""

from collections.abc import Iterable

from torch.utils.data import DataLoader

from illposed.core.learner import Data
from illposed.n2n.data.pairs import Pairs
from illposed.n2n.evaluation.examples import Example
from illposed.n2n.evaluation.overlap import History, Tested
from illposed.n2n.task import Task


class ImageData(Data):
    """Pairs to train on, and examples to be scored on. `train` is None in data that only test an earlier model.

    `train` may be a DataLoader of (inputs, targets), each (batch, channels, height, width).
    """

    def __init__(
        self,
        task: Task,
        train: Pairs | DataLoader | None,
        val: Iterable[Example],
        test: Iterable[Example],
        notes: Iterable[str] = (),
        history: History | None = None,
        tested: Tested | None = None,
        reads_late: bool = False,
    ) -> None:
        super().__init__(train, val, test, notes)
        self.task, self.history, self.tested, self.reads_late = task, history, tested or Tested(), reads_late

    def teardown(self, stage: str) -> None:
        if isinstance(self.train, Pairs):
            self.train.close()
