"""Several ensembles of one architecture, trained as the members of one."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from illposed.mdn.bagging import Networks
from illposed.mdn.network import BatchedMlp
from illposed.mdn.optimiser import FlatAdam
from illposed.mdn.regressor import Stretch


class Cohort(nn.Module):
    """Each model keeps its own rows, batches and scalers, and gets its weights back after every call."""

    def __init__(self, models: list[Networks]) -> None:
        super().__init__()
        self.models, first = models, models[0].network
        members = len(models) * models[0].config.members
        self.network = BatchedMlp(members, first.sizes, torch.Generator(), first.activation)
        for joint, own in self._pieces():
            joint.copy_(own)

    @staticmethod
    def suits(models: list[Any], rows: list[int]) -> bool:
        """They share an optimiser, and so one weight decay."""
        if not all(isinstance(model, Networks) for model in models):
            return False
        return (
            len({(*model.network.sizes, model.weight_decay(count)) for model, count in zip(models, rows, strict=True)})
            == 1
        )

    def optimiser(self) -> FlatAdam:
        return FlatAdam(self.network.flat, self.models[0].config.learning_rate)

    def learn(self, optimiser: Any, stretch: Stretch) -> Tensor:
        """A small table's folds have batches of several sizes. The shorter repeat a row, which counts for nothing."""
        inputs, labels = zip(*(model.batches(stretch.steps) for model in self.models), strict=True)
        places = torch.arange(max(each.shape[3] for each in inputs), device=inputs[0].device)
        weights = torch.cat([((places < x.shape[3]) / x.shape[3]).expand(x.shape[1], 1, -1) for x in inputs])
        x, y = (
            torch.cat(
                [each if each.shape[3] == len(places) else each[..., places % each.shape[3]] for each in part], dim=1
            )
            for part in (inputs, labels)
        )
        loss = self.models[0].descend(self.network, optimiser, stretch, x, y, weights)
        for joint, own in self._pieces():
            own.copy_(joint)
        return loss

    def _pieces(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each model's weights and biases, after their places among the cohort's."""
        for place, model in enumerate(self.models):
            layers = (each.layers(each.flat.detach()) for each in (self.network, model.network))
            for joint, own in zip(*layers, strict=True):
                yield from zip((each.chunk(len(self.models))[place] for each in joint), own, strict=True)
