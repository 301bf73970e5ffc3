"""`illposed predict`, less what is particular to a method."""

import inspect
from pathlib import Path
from typing import Any

from illposed.core.errors import UserError
from illposed.core.places import check_exists, located
from illposed.lab.record import Run
from illposed.lab.registry import load_model


def predict(run: Run, source: Path, destination: Path, options: dict[str, Any]) -> str:
    source, destination = located(source), located(destination)
    check_exists(source)
    if destination.is_dir() and not source.is_dir():
        destination /= source.name
    is_input = destination.exists() and destination.samefile(source)
    if (
        is_input
        or source.resolve() in destination.resolve().parents
        or destination.resolve() in source.resolve().parents
    ):
        raise UserError(f"Writing to {destination} could overwrite the input. Give -o a place apart from it.")
    if source.is_dir() and destination.is_file():
        raise UserError(f"{source} is a folder, and {destination} is a file. Give -o a folder.")
    _ = run.result  # refuses a run that is unfinished, or of a newer format
    predict_files = load_model(run.model).predict_files
    if unknown := [name for name in options if name not in inspect.signature(predict_files).parameters]:
        raise UserError(f"--{unknown[0]} does not apply to a run of {run.provenance['method']}. Leave it out.")
    return f"{predict_files(source, destination, **options)} Used run {run.id}; wrote {destination}."
