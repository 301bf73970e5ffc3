"""What a Trainer's callbacks mean for training. Lightning is published as two packages, so its classes go by name."""

from collections.abc import Iterable

import pytorch_lightning as pl

from illposed.core.errors import UserError

LIGHTNING = ("pytorch_lightning.", "lightning.pytorch.")
# Those of Lightning's callbacks that change no weights and count no steps, and their base classes.
WATCHERS = (
    *("Callback", "Checkpoint", "ModelCheckpoint", "EarlyStopping", "Timer"),
    *("ProgressBar", "TQDMProgressBar", "RichProgressBar", "ModelSummary", "RichModelSummary"),
)


def only_watches(callback: pl.Callback) -> bool:
    """Whether it is known to leave weights and gradients alone, and not to take one batch for one step."""
    if getattr(callback, "_every_n_train_steps", 0):  # ModelCheckpoint has no public name for it
        return False
    classes = type(callback).__mro__[:-1]
    return all(each.__module__.startswith("illposed.") or _lightning_name(each) in WATCHERS for each in classes)


def refuse_weight_averaging(callbacks: Iterable[pl.Callback]) -> None:
    """It copies all buffers before they are fitted, and would average row hashes and column numbers with the rest."""
    for callback in callbacks:
        if "WeightAveraging" in map(_lightning_name, type(callback).__mro__):
            raise UserError(
                f"{type(callback).__name__} cannot be used with a model of a table: it would overwrite the scalers and "
                "the calibration too.\nLeave it out, or write a callback that averages module.parameters() alone and "
                "copies them back in on_train_end. Calibration comes after that."
            )


def _lightning_name(kind: type) -> str | None:
    return kind.__name__ if kind.__module__.startswith(LIGHTNING) else None
