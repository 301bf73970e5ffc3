"""Makes a run's model folder loadable by `mlflow.pyfunc.load_model`."""

import platform
from pathlib import Path
from typing import Any

from illposed.core.own_code import asking
from illposed.core.protocol import Predictor
from illposed.lab.records.run import write_yaml
from illposed.lab.registry import load_model


def describe_for_mlflow(folder: Path) -> None:
    flavour = {"loader_module": __name__, "python_version": platform.python_version(), "config": {"yes": False}}
    write_yaml(folder / "MLmodel", {"flavors": {"python_function": flavour}})


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> Predictor:
    """A model with code of the user's own needs `model_config={"yes": True}`, or ILLPOSED_YES=1."""
    with asking(lambda question: bool((model_config or {}).get("yes"))):
        return load_model(Path(path))
