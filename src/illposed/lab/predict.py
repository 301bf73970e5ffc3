"""`illposed predict`, less what is particular to a method."""

from pathlib import Path

from illposed.core.errors import UserError
from illposed.core.places import located
from illposed.lab.record import Run
from illposed.lab.registry import load_model


def predict(run: Run, source: Path, destination: Path) -> str:
    source, destination = located(source), located(destination)
    if not source.exists():
        raise UserError(f"There is no file or folder at {source}. Check the spelling and the working folder.")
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
    return f"{load_model(run.model).predict_files(source, destination)} Used run {run.id}; wrote {destination}."
