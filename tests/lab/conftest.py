import sys
from pathlib import Path

import pytest


@pytest.fixture
def mlflow_client(outputs):
    from mlflow import MlflowClient

    from illposed.lab.tracking.store import Store

    return lambda uri=None: MlflowClient(uri or Store(outputs).uri)


@pytest.fixture
def mlflow_runs(mlflow_client):
    def search(uri=None):
        client = mlflow_client(uri)
        return client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])

    return search


@pytest.fixture
def own_file(outputs, monkeypatch):
    """Writes a file of the user's. Commands then see it as a new process would."""
    from illposed.lab.records import source

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, empty in (("_contents", {}), ("_executed", set()), ("_followed", set())):
        monkeypatch.setattr(source, name, empty)
    written = set()

    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
        written.add(Path(name).stem)
        source.forget_edited_modules()

    yield write
    for name in written:
        sys.modules.pop(name, None)
