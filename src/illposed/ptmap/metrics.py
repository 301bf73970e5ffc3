"""Accuracy over episodes."""

from collections.abc import Sequence

import numpy as np

from illposed.core.protocol import Metric


def half_interval(accuracies: np.ndarray) -> float:
    """The field's 95 % interval of the mean: 1.96 sd / sqrt(episodes)."""
    return 1.96 * accuracies.std() / np.sqrt(len(accuracies))


def metrics(columns: Sequence[str]) -> list[Metric]:
    return [
        Metric("accuracy", ("accuracy",), np.mean, "higher", "%", matched_on=("episode",)),
        Metric("accuracy_ci95", ("accuracy",), half_interval, None, "%"),
    ]
