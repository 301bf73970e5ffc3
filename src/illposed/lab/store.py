"""Opening the MLflow store: the user's server, or `mlflow.db` in the outputs folder."""

import importlib
import logging
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from illposed.core.files import read_json, replacing, write_json, write_text
from illposed.core.hashing import digest_of
from illposed.lab.outputs import Outputs
from illposed.lab.record import Record

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or its server fetches price lists from GitHub
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


def quieten_mlflow() -> None:
    """Before MLflow is imported: no telemetry, and no minutes spent on a server that is down."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/: ')}"


class Store:
    """Beside it lie receipts, which say what it already holds, so that a repeated command need not open it."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.server = os.environ.get("MLFLOW_TRACKING_URI") or None
        self.database = outputs.root / "mlflow.db"
        self.artifacts = outputs.root / "mlflow" / "artifacts"
        self.receipts = outputs.root / "mlflow" / "receipts" / (digest_of(self.server) if self.server else "embedded")
        self.home = outputs.root / "mlflow" / "home.txt"

    @property
    def uri(self) -> str:
        return self.server or sqlite_uri(self.database)

    @property
    def exists(self) -> bool:
        return self.server is not None or self.database.exists()

    def receipt(self, record: Record) -> dict[str, Any]:
        """Empty unless it is for this very folder, and not for an earlier one of the same id."""
        file = self.receipts / f"{record.id}.json"
        receipt = read_json(file) if self.exists and file.exists() else {}
        return receipt if receipt and receipt["token"] == record.provenance["token"] else {}

    def note(self, record: Record, **facts: Any) -> None:
        receipt = self.receipt(record) | facts | {"token": record.provenance["token"]}
        write_json(self.receipts / f"{record.id}.json", receipt)

    def warm_up(self) -> None:
        """What can be done before there is a run to copy. A store that must be rebuilt from folders waits for one."""
        quieten_mlflow()
        importlib.import_module("mlflow.store.tracking.sqlalchemy_store")
        if self.database.exists() or not self.outputs.runs():
            self.open()

    def open(self) -> "MlflowClient":
        quieten_mlflow()
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        if self.server is None:
            with self.outputs.lock("mlflow"):
                if not self.database.exists():
                    self._create()
                self._follow_move()
        return MlflowClient(self.uri)

    def artifact_location(self, experiment: str) -> str | None:
        """MLflow's own default is ./mlruns, wherever the command happens to be run."""
        is_remote = self.server is not None and not self.server.startswith("sqlite")
        return None if is_remote else f"{self.artifacts.as_uri()}/{digest_of(experiment)}"

    def _create(self) -> None:
        """Under another name, because a store that is opened or killed halfway through its migrations is lost."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        shutil.rmtree(self.receipts, ignore_errors=True)
        for abandoned in self.outputs.root.glob(f".*.{self.database.name}*"):
            abandoned.unlink()
        with replacing(self.database) as draft:
            SqlAlchemyStore(sqlite_uri(draft), self.artifacts.as_uri()).engine.dispose()
            write_text(self.home, self.artifacts.as_uri())

    def _follow_move(self) -> None:
        """The store holds absolute paths to artifacts, which go stale when the outputs folder is moved or copied."""
        here = self.artifacts.as_uri()
        if (before := self.home.read_text(encoding="utf-8") if self.home.exists() else here) != here:
            with closing(sqlite3.connect(self.database)) as database, database:
                database.execute(
                    "UPDATE experiments SET artifact_location = replace(artifact_location, ?, ?)", (before, here)
                )
                database.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (before, here))
            write_text(self.home, here)
