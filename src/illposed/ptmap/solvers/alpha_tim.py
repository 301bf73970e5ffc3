"""alpha-TIM (Veilleux et al. 2021), which is made for unequal class counts."""

import torch
from torch import Tensor, nn

from illposed.ptmap.batch import Centring, EpisodeBatch
from illposed.ptmap.classifier import Classifier


class AlphaTim(Classifier):
    """Adam moves the centres to minimise CE(support) + H(label | query) - H(label).

    H is the Tsallis entropy of the given `order`: by default 2 at one shot, and otherwise 7.
    """

    uses_gram = False

    def __init__(
        self,
        transform: nn.Module | None = None,
        centring: Centring = False,
        temperature: float = 15.0,
        order: float | None = None,
        iterations: int = 1000,
        learning_rate: float = 1e-4,
    ) -> None:
        super().__init__(transform, centring)
        self.temperature, self.order, self.iterations, self.learning_rate = (
            temperature,
            order,
            iterations,
            learning_rate,
        )

    def solve(self, episodes: EpisodeBatch) -> Tensor:
        labelled = episodes.support_size
        order = self.order or (2.0 if labelled == episodes.ways else 7.0)
        with torch.inference_mode(False), torch.enable_grad():
            items, support = episodes.matrix.clone(), episodes.one_hot.clone()
            centres = (episodes.support_means() @ items).requires_grad_()
            optimiser = torch.optim.Adam([centres], self.learning_rate, fused=True)

            def logits() -> Tensor:
                return self.temperature * (centres @ items.mT - centres.square().sum(2, keepdim=True) / 2)

            for _ in range(self.iterations):
                own, shares = logits().log_softmax(1).split([labelled, episodes.queries], dim=2)
                conditional, marginal = (order * shares).exp().sum(1).mean(1), shares.exp().mean(2).pow(order).sum(1)
                optimiser.zero_grad()
                (-(support * own).sum(1).mean(1) + (marginal - conditional) / (order - 1)).sum().backward()
                optimiser.step()
            return logits()[..., labelled:].detach().softmax(1)
