"""What every source of images hands to a model."""

from collections.abc import Iterable

from torch.utils.data import DataLoader

from illposed.core.errors import UserError, listing
from illposed.core.learner import Data
from illposed.n2n.data.pairs import Pairs
from illposed.n2n.evaluation.examples import Example
from illposed.n2n.evaluation.overlap import History, Tested
from illposed.n2n.task import Task


class ImageData(Data):
    """Pairs to train on, and examples to be scored on. `train` is None in data that only test an earlier model.

    `train` may be a DataLoader of (inputs, targets), each (batch, channels, height, width).
    If the test items have no clean image, `truth_needs` says what would give them one.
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
        truth_needs: str | None = None,
    ) -> None:
        super().__init__(train, val, test, notes)
        self.task, self.history, self.tested, self.reads_late = task, history, tested or Tested(), reads_late
        self.truth_needs = truth_needs

    def setup(self, stage: str) -> None:
        """Refuses a user's metric before training, and not after it."""
        metrics = getattr(self.trainer and self.trainer.lightning_module, "own_metrics", None)
        if metrics and self.truth_needs:
            raise UserError(
                f"These data have no clean image to compute {listing(metrics)} from. Give {self.truth_needs}."
            )

    def teardown(self, stage: str) -> None:
        if isinstance(self.train, Pairs):
            self.train.close()
