"""Lightning is published twice, as `pytorch_lightning` and as `lightning.pytorch`, and their classes do not mix.

A module is trained by the Trainer of whichever package it was written for.
"""

import importlib
import sys
from typing import Any

import pytorch_lightning as pl

from illposed.core.errors import UserError


def package_of(module: Any) -> Any:
    other = sys.modules.get("lightning.pytorch")
    return other if other and isinstance(module, other.LightningModule) else pl


def environment_of(package: Any) -> Any:
    """For one machine. Left to itself, Lightning would take a Slurm job over from the launcher that requeues it."""
    return importlib.import_module(f"{package.__name__}.plugins.environments").LightningEnvironment()


def check_kinds(module: Any, data: Any) -> None:
    package = package_of(module)
    for key, made, kind in (("model", module, package.LightningModule), ("data", data, package.LightningDataModule)):
        if made is not None and not isinstance(made, kind):
            name = f"{type(made).__module__}.{type(made).__qualname__}"
            raise UserError(f"{key}._target_ must name a {kind.__name__} of {package.__name__}, and {name} is none.")


def as_callback_of(package: Any, callback: Any) -> Any:
    """A callback of either package has the same hooks, so it lacks only the base class that a Trainer checks for."""
    if isinstance(callback, package.Callback):
        return callback
    if not hasattr(callback, "on_train_batch_end"):
        raise UserError(f"{type(callback).__qualname__} is among the callbacks, and is no Callback of Lightning's.")
    base = package.callbacks.Checkpoint if is_a(callback, "Checkpoint") else package.Callback
    callback.__class__ = type(type(callback).__qualname__, (type(callback), base), {})
    return callback


def is_a(thing: Any, name: str) -> bool:
    """Whether it is an instance of Lightning's class of this name, from either package."""
    return any(each.__name__ == name and "lightning" in each.__module__ for each in type(thing).__mro__)
