"""The data and the LightningModule."""

from pathlib import Path

import torch
from torch import Tensor

from illposed.core.caveats import Caveat
from illposed.core.learner import Data, Learner, Scores, generator
from illposed.core.saved import save_model


def signals(noise: float, seed: int) -> Data:
    stream = generator(seed)
    sharp = torch.randn(300, 1, 64, generator=stream)
    blurred = torch.nn.functional.conv1d(sharp, torch.tensor([[[0.2, 0.6, 0.2]]]), padding="same")
    blurred += noise * torch.randn(sharp.shape, generator=stream)
    train, val, test = zip(blurred.chunk(3), sharp.chunk(3), strict=True)
    return Data(train, [val], [test], notes=[Caveat("simulated", "Simulated data: blurred white noise")])


class Filter(Learner):
    def __init__(self, taps: int, learning_rate: float) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.filter = torch.nn.Conv1d(1, 1, taps, padding="same")

    def errors(self, blurred: Tensor, sharp: Tensor) -> Tensor:
        return (self.filter(blurred) - sharp).square().mean((1, 2))

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        return self.errors(*batch).mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.learning_rate)

    def score(self, batch: tuple[Tensor, Tensor]) -> Scores:
        return {"item": range(len(batch[0])), "squared_error": self.errors(*batch).cpu().numpy()}

    def save(self, folder: Path) -> None:
        save_model(folder, "deblur", {"taps": self.filter.kernel_size[0]}, self.state_dict())
