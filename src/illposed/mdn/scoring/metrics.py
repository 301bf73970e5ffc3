"""The field's metrics (Morley et al. 2018; Pahlevan et al. 2020), reduced from item scores.

A positive target is scored by q = ln(estimate / truth), a signed one by estimate - truth. Where a formula fails, q is
minus infinity: the medians count it as the worst of errors, and the means, which could not, leave it to `failures`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from illposed.core.protocol import Metric

WORST = np.log(10_001)  # a million percent: what a median gives when most estimates fail


def mdsa(log_ratio: np.ndarray) -> float:
    """Median symmetric accuracy: 100 (exp(median |q|) - 1)."""
    return 100 * np.expm1(min(np.median(np.abs(log_ratio)), WORST))


def sspb(log_ratio: np.ndarray) -> float:
    """Symmetric signed percentage bias: 100 sign(M) (exp |M| - 1), where M = median q."""
    middle = np.median(log_ratio)
    return 100 * np.sign(middle) * np.expm1(min(np.abs(middle), WORST))


def root_mean_square(errors: np.ndarray) -> float:
    errors = errors[~np.isinf(errors)]
    return np.sqrt(np.mean(errors**2)) if len(errors) else np.nan


def log_slope(truth: np.ndarray, log_ratio: np.ndarray) -> float:
    """The least-squares slope of log estimate on log truth."""
    x, q = np.log(truth[~np.isinf(log_ratio)]), log_ratio[~np.isinf(log_ratio)]
    return 1 + (x - x.mean()) @ q / (len(x) * x.var()) if len(x) and np.ptp(x) else np.nan


def explained_variance(truth: np.ndarray, error: np.ndarray) -> float:
    return 1 - np.mean(error**2) / truth.var() if np.ptp(truth) else np.nan


def metrics(columns: Sequence[str]) -> list[Metric]:
    """Those that the columns of the item scores allow. The first target's first metric is the headline."""
    targets = _targets(columns)
    matched = (replace(each, matched_on=(f"{target}/truth",)) for target in targets for each in _metrics_of(target))
    return [metric for metric in matched if set(metric.columns) <= set(columns)]


def own_metrics(name: str, function: Callable[..., Any], columns: Sequence[str]) -> list[Metric]:
    """A user's `function(truth, estimate)`, over those rows of each target that have both, in the table's units."""
    return [
        Metric(f"{target}/{name}", (f"{target}/truth", f"{target}/estimate"), function, matched_on=(f"{target}/truth",))
        for target in _targets(columns)
    ]


def _targets(columns: Sequence[str]) -> list[str]:
    return [column.removesuffix("/truth") for column in columns if column.endswith("/truth")]


def _metrics_of(target: str) -> list[Metric]:
    truth, estimate, ratio, error = (f"{target}/{name}" for name in ("truth", "estimate", "log_ratio", "error"))
    lower, upper = f"{target}/lower", f"{target}/upper"
    return [
        Metric(f"{target}/mdsa", (ratio,), mdsa, "lower", "%"),
        Metric(f"{target}/sspb", (ratio,), sspb, None, "%"),
        Metric(f"{target}/rmsle", (ratio,), root_mean_square, "lower"),
        Metric(f"{target}/slope", (truth, ratio), log_slope),
        Metric(f"{target}/rmse", (error,), root_mean_square, "lower"),
        Metric(f"{target}/mae", (truth, estimate), lambda y, guess: np.mean(np.abs(guess - y)), "lower"),
        Metric(f"{target}/r2", (truth, error), explained_variance, "higher"),
        Metric(f"{target}/nll", (f"{target}/nll",), np.mean, "lower"),
        Metric(f"{target}/coverage90", (f"{target}/covered",), np.mean),
        Metric(f"{target}/width90", (lower, upper, truth), lambda low, high, _: np.median(high - low)),
        Metric(
            f"{target}/factor90",
            (lower, upper, ratio),
            lambda low, high, _: np.exp(np.median(np.log(high) - np.log(low))),
        ),
        Metric(f"{target}/failures", (ratio,), lambda q: np.isinf(q).sum()),
    ]
