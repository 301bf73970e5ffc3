"""Baselines that learn one answer for each input, on the same columns and rows as the MDN."""

import itertools
import json
from typing import Any

import numpy as np
import torch
from torch import Tensor

from illposed.core.errors import UserError
from illposed.mdn.arrays import Arrays, distances_in_chunks
from illposed.mdn.bagging import Networks
from illposed.mdn.columns import Columns
from illposed.mdn.config import MlpConfig, SvrConfig, XGBoostConfig
from illposed.mdn.data import Lesson
from illposed.mdn.expansion import Expansion
from illposed.mdn.regressor import Estimates, Regressor, Stretch

MOST_CONTRASTED = 25
MOST_SVR_ROWS = 20_000


class Mlp(Networks):
    def __init__(self, config: MlpConfig, columns: Columns, seed: int = 0) -> None:
        super().__init__(config, columns, seed, outputs=len(columns.targets))

    def losses(self, head: Tensor, y: Tensor) -> Tensor:
        return ((head - y.nan_to_num(0.0)).square() * ~y.isnan()).sum(1)

    @torch.no_grad()
    def estimate(self, x: np.ndarray) -> Estimates:
        return Estimates(self.median_member(self.heads(self.expansion(self.encoded(x)))))


class XGBoost(Regressor):
    """One booster for each target. A step is a boosting round, so budgets, curves and checkpoints work as usual."""

    config: XGBoostConfig

    def __init__(self, config: XGBoostConfig, columns: Columns, seed: int = 0) -> None:
        super().__init__(config, columns, seed)
        self.boosters: list[Any] = []
        self.matrices: list[Any] = []

    def learn(self, optimiser: Any, stretch: Stretch) -> Tensor:
        # Rows are sampled here, because XGBoost's own random state is not saved with a booster.
        loss, generator = 0.0, np.random.default_rng([self.seed, stretch.steps[0]])
        for booster, matrix in zip(self.boosters, self.matrices, strict=True):
            residual = booster.predict(matrix, training=True) - matrix.get_label()
            sampled = (generator.random(len(residual)) < self.config.subsample).astype(np.float32)
            booster.boost(matrix, stretch.steps[0], grad=residual * sampled, hess=sampled)
            loss += np.mean(residual**2)
        optimiser.step()
        return torch.tensor(loss)

    def _with_contrasts(self, encoded: np.ndarray) -> np.ndarray:
        """Trees cannot form the band ratios that matter, so they get (a - b) / (a + b) for each pair of amounts."""
        amounts = {place: each for place, each in enumerate(self.columns.features) if each.non_negative}
        if not self.config.contrasts or len(amounts) > MOST_CONTRASTED:
            return encoded
        values = [encoded[:, place].astype(float) * each.spread + each.centre for place, each in amounts.items()]
        contrasts = [(a - b) / np.maximum(abs(a) + abs(b), 1e-300) for a, b in itertools.combinations(values, 2)]
        return np.column_stack([encoded, *contrasts])

    def begin(self, lesson: Lesson) -> None:
        import xgboost

        super().begin(lesson)
        x, y = self._with_contrasts(lesson.x.cpu().numpy()), lesson.y.cpu().numpy()
        self.matrices = [xgboost.DMatrix(x[~np.isnan(labels)], labels[~np.isnan(labels)]) for labels in y.T]
        self.boosters = self.boosters or [xgboost.Booster(cache=[matrix]) for matrix in self.matrices]
        for booster in self.boosters:
            booster.set_param({"max_depth": self.config.depth, "eta": self.config.learning_rate, "base_score": 0.0})
            booster.set_param({"nthread": torch.get_num_threads()})

    def estimate(self, x: np.ndarray) -> Estimates:
        encoded = self._with_contrasts(self.columns.encode_features(x))
        found = np.stack([booster.inplace_predict(encoded) for booster in self.boosters], axis=-1)
        return Estimates(self.columns.decode_targets(found))

    def get_extra_state(self) -> Tensor:
        """The boosters in XGBoost's own JSON format, as bytes."""
        trees = json.dumps([booster.save_raw("json").decode() for booster in self.boosters])
        return torch.frombuffer(bytearray(trees.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        import xgboost

        trees = json.loads(state.cpu().numpy().tobytes())
        self.boosters = [xgboost.Booster(model_file=bytearray(each.encode())) for each in trees]


class Svr(Regressor):
    """Support vector regression with a Gaussian kernel, on a spectrum's logarithms and shape. It is one step."""

    config: SvrConfig

    def __init__(self, config: SvrConfig, columns: Columns, seed: int = 0) -> None:
        super().__init__(config, columns, seed)
        self.expansion = Expansion(columns, logarithms=True, shape=True)
        self.fitted: Any = Arrays("centre", "sharpness", "points", "weights", "offsets")

    def begin(self, lesson: Lesson) -> None:
        from sklearn.svm import SVR

        if len(lesson.x) > MOST_SVR_ROWS:
            raise UserError(f"mdn/svr takes up to {MOST_SVR_ROWS:,} training rows. Use mdn/xgboost for more.")
        super().begin(lesson)
        fitted, x = self.fitted, self.expansion(lesson.x.T).T
        fitted.centre, spread = x.mean(0), x.std(0)
        fitted.sharpness = (self.config.sharpness / x.shape[1]) ** 0.5 / torch.where(spread > 0, spread, 1.0)
        fitted.points = (x - fitted.centre) * fitted.sharpness
        weights, offsets = np.zeros(lesson.y.shape), np.zeros(lesson.y.shape[1])
        for place, labels in enumerate(lesson.y.cpu().numpy().T):
            rows = np.flatnonzero(~np.isnan(labels))
            machine = SVR(gamma=1.0, C=self.config.penalty, epsilon=self.config.margin)
            machine.fit(fitted.points.cpu().numpy()[rows], labels[rows])
            weights[rows[machine.support_], place], offsets[place] = machine.dual_coef_[0], machine.intercept_[0]
        fitted.weights, fitted.offsets = x.new_tensor(weights), x.new_tensor(offsets)
        self.loss = (self._encoded_estimates(lesson.x.T) - lesson.y).square().nanmean()

    def learn(self, optimiser: Any, stretch: Stretch) -> Tensor:
        optimiser.step()
        return self.loss

    def _encoded_estimates(self, x: Tensor) -> Tensor:
        fitted = self.fitted
        chunks = distances_in_chunks((self.expansion(x).T - fitted.centre) * fitted.sharpness, fitted.points)
        sums = [squared.clamp_(0, 60).neg_().exp_() @ fitted.weights for squared in chunks]
        return torch.cat(sums) + fitted.offsets

    def estimate(self, x: np.ndarray) -> Estimates:
        return Estimates(self.columns.decode_targets(self._encoded_estimates(self.encoded(x)).cpu().numpy()))
