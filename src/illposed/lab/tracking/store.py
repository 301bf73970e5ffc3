"""Opening the MLflow store: the user's server, or `mlflow.db` in the outputs folder."""

import importlib
import logging
import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from illposed.core.errors import UserError
from illposed.core.io.files import read_json, remove_abandoned_drafts, replacing, write_json, write_text
from illposed.core.io.hashing import digest_of
from illposed.lab.records.outputs import Outputs
from illposed.lab.records.run import Record

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or its server fetches price lists from GitHub
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "PGCONNECT_TIMEOUT": "5",
}
PROBE_SECONDS = 5
DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


def quieten_mlflow() -> None:
    """Before MLflow is imported: no telemetry, and no minutes spent on a server that is down."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)


def sqlite_uri(path: Path) -> str:
    """SQLAlchemy 2.1 undoes escapes in a path, and 2.0 takes them as they are. So it is asked what it would open."""
    from sqlalchemy import make_url

    plain, escaped = path.as_posix(), quote(path.as_posix(), safe="/: ")
    for uri in (f"sqlite:///{plain}", f"sqlite:///{escaped}"):
        if make_url(uri).database == plain:
            return uri
    return f"sqlite+pysqlite:///file:{escaped}?uri=true"  # 2.0 and a question mark, which SQLite itself must undo


class Store:
    """Beside it lie receipts, which say what it already holds, so that a repeated command need not open it."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.server = os.environ.get("MLFLOW_TRACKING_URI") or None
        self.database = outputs.root / "mlflow.db"
        self.artifacts = outputs.root / "mlflow" / "artifacts"
        self.receipts = outputs.root / "mlflow" / "receipts" / (digest_of(self.server) if self.server else "embedded")
        self.backlog = self.receipts / "backlog"  # an empty file for each record that the store has lost
        self.home = outputs.root / "mlflow" / "home.txt"

    @property
    def uri(self) -> str:
        return self.server or sqlite_uri(self.database)

    @property
    def is_database(self) -> bool:
        """And not a server, which would have a place for artifacts."""
        return self.server is None or self.server.startswith(DATABASES)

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

    def copy_of_earlier_folder(self, record: Record) -> str | None:
        """MLflow's id for a record that this one has replaced."""
        file = self.receipts / f"{record.id}.json"
        return read_json(file).get("mlflow_id") if file.exists() and not self.receipt(record) else None

    def drop_receipt(self, record: Record) -> None:
        (self.receipts / f"{record.id}.json").unlink(missing_ok=True)

    def latest_copy(self) -> str | None:
        """MLflow's id in the newest receipt. A store that lacks it has been reset."""
        newest = max(self.receipts.glob("[!.]*.json"), key=lambda file: file.stat().st_mtime, default=None)
        return read_json(newest).get("mlflow_id") if newest else None

    def seems_whole(self) -> bool:
        """Whether the receipts can be believed without opening the store, which takes seconds."""
        if self.server is None or not self.server.startswith("http"):
            return self.server is None
        import requests

        try:
            address, asked = f"{self.server.rstrip('/')}/api/2.0/mlflow/runs/get", {"run_id": self.latest_copy() or "0"}
            return requests.get(address, asked, timeout=PROBE_SECONDS, allow_redirects=False).status_code == 200
        except requests.Timeout:
            raise UserError(f"it gave no answer in {PROBE_SECONDS} s") from None
        except requests.RequestException:  # MLflow may have a certificate for it, or else will say what is wrong
            return False

    def start_again(self, lost: Iterable[str]) -> None:
        """Puts these records in the backlog, and forgets every receipt."""
        self.backlog.mkdir(parents=True, exist_ok=True)
        for record_id in lost:
            (self.backlog / record_id).touch()
        for receipt in self.receipts.glob("*.json"):
            receipt.unlink(missing_ok=True)

    def warm_up(self) -> None:
        """What can be done before there is a run to copy."""
        quieten_mlflow()
        importlib.import_module("mlflow.store.tracking.sqlalchemy_store")
        if self.server is None:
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
        elif self.is_database and not self.server.startswith("sqlite"):
            from sqlalchemy import NullPool, create_engine

            create_engine(self.server, poolclass=NullPool).connect().close()  # MLflow would go on trying for minutes
        return MlflowClient(self.uri)

    def artifact_location(self, experiment: str) -> str | None:
        """MLflow's own default is ./mlruns, wherever the command happens to be run."""
        return f"{self.artifacts.as_uri()}/{digest_of(experiment)}" if self.is_database else None

    def _create(self) -> None:
        """Under another name, because a store that is opened or killed halfway through its migrations is lost."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        self.start_again(record.id for record in (*self.outputs.runs(), *self.outputs.sweeps()))
        remove_abandoned_drafts(self.outputs.root)
        with replacing(self.database) as draft:
            SqlAlchemyStore(sqlite_uri(draft), self.artifacts.as_uri()).engine.dispose()
            write_text(self.home, self.artifacts.as_uri())

    def _follow_move(self) -> None:
        """The store holds absolute paths to artifacts, which go stale when the outputs folder is moved or copied.

        MLflow has no public way to change them, and a new store would lose the user's own tags and notes. So this
        writes to its tables, and pyproject.toml bounds its version.
        """
        here = self.artifacts.as_uri()
        if (before := self.home.read_text(encoding="utf-8") if self.home.exists() else here) != here:
            with closing(sqlite3.connect(self.database)) as database, database:
                database.execute(
                    "UPDATE experiments SET artifact_location = replace(artifact_location, ?, ?)", (before, here)
                )
                database.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (before, here))
            write_text(self.home, here)
