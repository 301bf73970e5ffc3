"""The figure that every trained run has: its curves."""

from pathlib import Path
from typing import Any

from illposed.core.io.files import replacing
from illposed.core.plotting import BLUE, ORANGE, panels, plain
from illposed.core.protocol import Figures
from illposed.lab.records.run import Run


def training_figures(run: Run, result: dict[str, Any]) -> Figures:
    points, name = run.curves(), result["headline"].partition("/")[2]
    curves = {key: [point for point in points if key in point] for key in ("train/loss", f"val/{name}")}
    curves = {key: curve for key, curve in curves.items() if len(curve) > 1}
    if not curves:
        return {}
    figure, (axes,) = panels(1, len(curves), size=(4.2, 3.0))
    for panel, (key, curve) in zip(axes, curves.items(), strict=True):
        is_loss = key == "train/loss"
        style = {"color": BLUE} if is_loss else {"color": ORANGE, "marker": "o"}
        panel.plot([point["seconds"] for point in curve], [point[key] for point in curve], **style)
        panel.set(
            title=plain(key), xlabel="seconds of training", ylabel="" if is_loss else result["declared"][name]["unit"]
        )
    return {"training": figure}


def save_figures(figures: Figures, folder: Path) -> None:
    for name, figure in figures.items():
        with replacing(folder / f"{name}.png") as draft:
            figure.savefig(draft, pil_kwargs={"compress_level": 3})
