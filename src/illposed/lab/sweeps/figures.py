"""A study's history, the importance of each key, and a contour of the first two."""

import warnings
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState
from scipy.interpolate import RBFInterpolator

from illposed.core.plotting import BLUE, GREY, ORANGE, panels, plain
from illposed.core.protocol import Figures
from illposed.lab.sweeps.space import Choices, Range, Space

FEWEST_TRIALS = 4
SIZE = (4.4, 3.4)


def study_figures(study: optuna.Study, space: Space, names: list[str]) -> Figures:
    trials = study.get_trials(states=[TrialState.COMPLETE])
    values = np.array([trial.values[0] for trial in trials])
    maximises = study.directions[0] == optuna.study.StudyDirection.MAXIMIZE
    wanted = ["history", *["front"] * (len(names) > 1)]
    if len(trials) >= FEWEST_TRIALS and np.ptp(values):
        wanted += ["importances", *["contour"] * (len(space) > 1)]
    figures = {name: panels(1, 1, SIZE)[0] for name in wanted}
    axes = {name: figure.axes[0] for name, figure in figures.items()}

    numbers = [trial.number for trial in trials]
    axes["history"].scatter(numbers, values, s=14, color=BLUE)
    axes["history"].step(
        numbers, (np.maximum if maximises else np.minimum).accumulate(values), where="post", color=ORANGE
    )
    axes["history"].set(title="History", xlabel="trial", ylabel=plain(names[0]))
    if "front" in axes:
        for shown, colour in ((trials, GREY), (study.best_trials, ORANGE)):
            axes["front"].scatter(
                [each.values[1] for each in shown], [each.values[0] for each in shown], s=14, color=colour
            )
        axes["front"].set(title="The Pareto front", xlabel=plain(names[1]), ylabel=plain(names[0]))
    if "importances" in axes:
        with warnings.catch_warnings(action="ignore"):  # Optuna reminds us that it takes a low target to be good
            shares = optuna.importance.get_param_importances(
                study, target=lambda each: each.values[0] * (-1 if maximises else 1)
            )
        axes["importances"].barh([plain(key) for key in shares][::-1], list(shares.values())[::-1], color=BLUE)
        axes["importances"].set(title="Importance", xlabel="share")
    if "contour" in axes:
        _contour(axes["contour"], trials, dict(list(space.items())[:2]), values, maximises, names[0])
    return figures


def _contour(
    panel: Any, trials: list[FrozenTrial], space: Space, values: np.ndarray, maximises: bool, name: str
) -> None:
    """Smoothed, because the other keys vary from trial to trial as well. The worst tenth would take all the colours."""
    points = np.array([[_to_unit(axis, trial.params[key]) for key, axis in space.items()] for trial in trials])
    values = np.maximum(values, np.quantile(values, 0.1)) if maximises else np.minimum(values, np.quantile(values, 0.9))
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 50)] * 2), axis=-1)
    surface = RBFInterpolator(points, values, kernel="linear", smoothing=0.05)(grid.reshape(-1, 2)).reshape(50, 50)
    filled = panel.contourf(
        grid[..., 0], grid[..., 1], surface, levels=12, cmap="viridis" if maximises else "viridis_r"
    )
    panel.figure.colorbar(filled, label=plain(name))
    panel.scatter(*points.T, s=12, color="white", edgecolors="black", linewidths=0.5, clip_on=False)
    panel.scatter(
        *points[values.argmax() if maximises else values.argmin()],
        s=120,
        marker="*",
        color=ORANGE,
        edgecolors="black",
        clip_on=False,
    )
    for side, (key, axis) in zip((panel.xaxis, panel.yaxis), space.items(), strict=True):
        ticks = axis.grid(5)
        side.set_ticks(
            [_to_unit(axis, tick) for tick in ticks],
            [f"{tick:.3g}" if isinstance(tick, float) else plain(str(tick)) for tick in ticks],
        )
        side.set_label_text(plain(key))
    panel.set_title("Trials, and the best")


def _to_unit(axis: Choices | Range, value: Any) -> float:
    if isinstance(axis, Choices):
        return (axis.choices.index(value) + 0.5) / len(axis.choices)
    low, own, high = np.log([axis.low, value, axis.high]) if axis.log else (axis.low, value, axis.high)
    return (own - low) / (high - low)
