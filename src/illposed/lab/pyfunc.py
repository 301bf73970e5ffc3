"""Makes a run's model folder loadable by `mlflow.pyfunc.load_model`."""

import platform
from pathlib import Path

from illposed.core.protocol import Predictor
from illposed.lab.records.run import write_yaml
from illposed.lab.registry import load_model


def describe_for_mlflow(folder: Path) -> None:
    flavour = {"loader_module": __name__, "python_version": platform.python_version()}
    write_yaml(folder / "MLmodel", {"flavors": {"python_function": flavour}})


def _load_pyfunc(path: str) -> Predictor:
    return load_model(Path(path))
