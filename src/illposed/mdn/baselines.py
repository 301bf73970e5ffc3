"""Least-squares baselines, on the same columns and rows as the MDN."""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from illposed.mdn.bagging import Networks
from illposed.mdn.columns import Columns
from illposed.mdn.config import MlpConfig, XGBoostConfig
from illposed.mdn.regressor import Estimates, Regressor

MOST_CONTRASTED = 25


class Mlp(Networks):
    def __init__(self, config: MlpConfig, columns: Columns, seed: int = 0) -> None:
        super().__init__(config, columns, seed, outputs=len(columns.targets))

    def losses(self, head: Tensor, y: Tensor) -> Tensor:
        return ((head - y.nan_to_num(0.0)).square() * ~y.isnan()).sum(1)

    @torch.no_grad()
    def estimate(self, x: np.ndarray) -> Estimates:
        return Estimates(self.median_member(self.heads(x)))


class XGBoost(Regressor):
    """One booster for each target. A step is a boosting round, so budgets, curves and checkpoints work as usual."""

    config: XGBoostConfig

    def __init__(self, config: XGBoostConfig, columns: Columns, seed: int = 0) -> None:
        super().__init__(config, columns, seed)
        self.boosters: list[Any] = []
        self.matrices: list[Any] = []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([torch.zeros(1, requires_grad=True)])  # Lightning counts steps through an optimiser

    def training_step(self, table: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        if not self.matrices:
            self._start(*(tensor.cpu().numpy() for tensor in table))
        # Rows are sampled here, because XGBoost's own random state is not saved with a booster.
        loss, generator = 0.0, np.random.default_rng([self.seed, self.global_step])
        for booster, matrix in zip(self.boosters, self.matrices, strict=True):
            residual = booster.predict(matrix, training=True) - matrix.get_label()
            sampled = (generator.random(len(residual)) < self.config.subsample).astype(np.float32)
            booster.boost(matrix, self.global_step, grad=residual * sampled, hess=sampled)
            loss += np.mean(residual**2)
        return torch.tensor(loss, requires_grad=True)

    def _with_contrasts(self, encoded: np.ndarray) -> np.ndarray:
        """Trees cannot form the band ratios that matter, so they get (a - b) / (a + b) for each pair of amounts."""
        amounts = {place: each for place, each in enumerate(self.columns.features) if each.non_negative}
        if not self.config.contrasts or len(amounts) > MOST_CONTRASTED:
            return encoded
        values = [encoded[:, place].astype(float) * each.spread + each.centre for place, each in amounts.items()]
        contrasts = [(a - b) / np.maximum(abs(a) + abs(b), 1e-300) for a, b in itertools.combinations(values, 2)]
        return np.column_stack([encoded, *contrasts])

    def _start(self, x: np.ndarray, y: np.ndarray) -> None:
        import xgboost

        x = self._with_contrasts(x)
        self.matrices = [xgboost.DMatrix(x[~np.isnan(labels)], labels[~np.isnan(labels)]) for labels in y.T]
        self.boosters = self.boosters or [xgboost.Booster(cache=[matrix]) for matrix in self.matrices]
        for booster in self.boosters:
            booster.set_param({"max_depth": self.config.depth, "eta": self.config.learning_rate, "base_score": 0.0})
            booster.set_param({"nthread": torch.get_num_threads()})

    def estimate(self, x: np.ndarray) -> Estimates:
        encoded = self._with_contrasts(self.columns.encode_features(x))
        found = np.stack([booster.inplace_predict(encoded) for booster in self.boosters], axis=-1)
        return Estimates(self.columns.decode_targets(found))

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:  # type: ignore[override]
        """The bytes of each booster in XGBoost's own JSON format."""
        trees = (booster.save_raw("json") for booster in self.boosters)
        return {str(place): torch.frombuffer(each, dtype=torch.uint8) for place, each in enumerate(trees)}

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        import xgboost

        trees = (bytearray(state_dict[str(place)].numpy()) for place in range(len(state_dict)))
        self.boosters = [xgboost.Booster(model_file=each) for each in trees]
