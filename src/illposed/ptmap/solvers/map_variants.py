"""PT+MAP with one of its steps changed, for ablations and for unequal class counts."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from illposed.ptmap.batch import Centring, EpisodeBatch
from illposed.ptmap.module import PtMap
from illposed.ptmap.network import Negatives
from illposed.ptmap.transport import ConvergedSinkhorn, sinkhorn


class MapVariant(PtMap):
    """With its defaults this is `PtMap`, whose arguments it takes too.

    `sinkhorn_iterations` stops the transport after that many sweeps, and with a `balance` below 1 those make the class
    counts soft. `known_counts` replaces the equal counts by the true ones. `unit_mass` scales the plan to a total of 1,
    as libraries of optimal transport do, which is a mistake here.
    """

    def __init__(
        self,
        negatives: Negatives = "signed",
        centring: Centring = True,
        sinkhorn_iterations: int | None = None,
        balance: float = 1.0,
        known_counts: bool = False,
        unit_mass: bool = False,
        **paper: Any,
    ) -> None:
        super().__init__(**paper)
        self.transform.negatives = negatives  # type: ignore[assignment]
        self.centring, self.sinkhorn_iterations, self.balance = centring, sinkhorn_iterations, balance
        self.known_counts, self.unit_mass = known_counts, unit_mass

    def transport(self, episodes: EpisodeBatch) -> Callable[[Tensor], Tensor]:
        counts = None if episodes.counts is None else episodes.counts.to(episodes.matrix).unsqueeze(2)
        solver: Callable[[Tensor], Tensor]
        if self.sinkhorn_iterations is not None:
            solver = partial(sinkhorn, sweeps=self.sinkhorn_iterations, counts=counts, balance=self.balance)
        else:
            solver = super().transport(episodes) if counts is None else ConvergedSinkhorn(counts)
        return (lambda logits: solver(logits) / episodes.queries) if self.unit_mass else solver
