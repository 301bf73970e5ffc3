"""The schemas and the metric. PyTorch is imported only when something is built."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from illposed.core.protocol import DataConfig, Method, Metric, TrainedModelConfig

if TYPE_CHECKING:
    from illposed.core.learner import Data, Learner

RMSE = Metric("rmse", ("squared_error",), lambda errors: np.sqrt(errors.mean()), better="lower")
METHOD = Method("deblur", metrics=lambda columns: [RMSE])


class SignalsConfig(DataConfig):
    method: ClassVar[Method] = METHOD

    noise: PositiveFloat

    def build(self) -> Data:
        from deblur.module import signals

        return signals(self.noise, self.seed)


class FilterConfig(TrainedModelConfig):
    method: ClassVar[Method] = METHOD

    taps: PositiveInt
    learning_rate: PositiveFloat

    def build(self, data: Data, seed: int) -> Learner:
        from deblur.module import Filter

        return Filter(self.taps, self.learning_rate)
