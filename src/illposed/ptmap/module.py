"""PT+MAP: Hu, Gripon and Pateux, "Leveraging the Feature Distribution in Transfer-based Few-Shot Learning" (2021).

An episode has w classes. Class k has s labelled items, its support S_k, and q of the unlabelled queries x_j. Nothing is
trained: the class centres c_k are estimated anew in each episode, from the support and the queries together.
"""

from collections.abc import Callable

from torch import Tensor

from illposed.ptmap.batch import EpisodeBatch
from illposed.ptmap.classifier import Classifier
from illposed.ptmap.network import PowerTransform
from illposed.ptmap.transport import ConvergedSinkhorn


class PtMap(Classifier):
    """The power transform (PT), and then a maximum a posteriori (MAP) estimate of the class centres."""

    def __init__(self, beta: float = 0.5, lambda_: float = 10.0, alpha: float = 0.2, centre_updates: int = 20) -> None:
        super().__init__(
            # 1. Make each feature vector v more Gaussian:  x = (v + 1e-6)^beta / |(v + 1e-6)^beta|
            transform=PowerTransform(beta),
            # 2. Centre the support and the queries, each on its own mean m:  x <- (x - m) / |x - m|
            centring=True,
        )
        self.lambda_, self.alpha, self.centre_updates = lambda_, alpha, centre_updates

    def solve(self, episodes: EpisodeBatch) -> Tensor:
        sinkhorn = self.transport(episodes)

        def allocate(centres: Tensor) -> Tensor:
            # 4. Share the queries among the classes:  M = Sinkhorn(exp(-lambda L)),  L_kj = |x_j - c_k|^2
            return sinkhorn(-self.lambda_ * episodes.squared_distances(centres))

        # 3. Start each centre at the mean of its support:  c_k = sum_{x in S_k} x / s
        centres = episodes.support_means()
        for _ in range(self.centre_updates):
            plan = allocate(centres)
            # 5. Estimate each class's mean:  mu_k = (sum_j M_kj x_j + sum_{x in S_k} x) / (q + s)
            means = episodes.weighted_means(plan)
            #    and move its centre towards that:  c_k <- c_k + alpha (mu_k - c_k)
            centres = centres.lerp(means, self.alpha)

        # 6. Allocate once more. Query j is of class k with probability M_kj, and takes the likeliest class.
        plan = allocate(centres)
        return plan / plan.sum(1, keepdim=True).clamp_min(1e-30)

    def transport(self, episodes: EpisodeBatch) -> Callable[[Tensor], Tensor]:
        """Scales exp(-lambda L) so that each query is given out once, sum_k M_kj = 1, and sum_j M_kj = q."""
        return ConvergedSinkhorn()
