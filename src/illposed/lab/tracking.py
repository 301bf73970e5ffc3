"""MLflow as a mirror of the run folders. Mirroring can be repeated at any time, and its failure loses nothing."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from illposed.core.files import read_json, write_json
from illposed.lab.outputs import Outputs
from illposed.lab.provenance import without_credentials
from illposed.lab.record import POINT_KEYS, Run, flatten
from illposed.lab.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)
STATUSES = {"running": "RUNNING", "interrupted": "KILLED", "failed": "FAILED", "finished": "FINISHED"}
ARTIFACTS = ("config.yaml", "provenance.json", "scores.parquet", "result.json", "figures", "model")
LONGEST_VALUE = 6000


class Mirror:
    def __init__(self, outputs: Outputs, enabled: bool = True, experiment: str | None = None) -> None:
        self.outputs, self.store = outputs, Store(outputs)
        self.enabled, self.experiment = enabled, experiment
        self.experiment_ids: dict[str, str] = {}

    def sync(self, run: Run) -> None:
        with self.forgiving():
            if self.enabled and (run.state == "running" or self.receipt(run.id).get("shown") != _shown(run)):
                self._copy(self.client, run, self.experiment)

    def correct_statuses(self) -> None:
        """A killed process leaves its run marked as running."""
        with self.forgiving():
            if self.enabled and any(self._wrongly_running()):
                _ = self.client  # opening it corrects them

    def forget(self, run: Run) -> None:
        with self.forgiving():
            if self.enabled and (receipt := self.receipt(run.id)):
                self.client.delete_run(receipt["mlflow_id"])
                (self.store.receipts / f"{run.id}.json").unlink()

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.enabled = False
            reason = without_credentials(f"{self.store.uri} could not be updated: {error}")
            log.warning("MLflow at %.300s\nThe run folder is whole. Repeat the command later to mirror it.", reason)

    @cached_property
    def client(self) -> "MlflowClient":
        is_new = not self.store.exists
        client = self.store.open()
        for run in self.outputs.runs() if is_new else list(self._wrongly_running()):
            if not is_new or run.config["tracking"]["enabled"]:
                self._copy(client, run, run.config["tracking"]["experiment"])
        return client

    def receipt(self, name: str) -> dict[str, Any]:
        file = self.store.receipts / f"{name}.json"
        return read_json(file) if self.store.exists and file.exists() else {}

    def experiment_id(self, client: "MlflowClient", name: str) -> str:
        if name not in self.experiment_ids:
            with self.outputs.lock("mlflow"):
                found = client.get_experiment_by_name(name)
                if found and found.lifecycle_stage == "deleted":  # its name cannot be used again
                    client.restore_experiment(found.experiment_id)
                self.experiment_ids[name] = (
                    found.experiment_id if found else client.create_experiment(name, self.store.artifact_location(name))
                )
        return self.experiment_ids[name]

    def mlflow_id(self, client: "MlflowClient", name: str, token: str, experiment: str, started: float) -> str:
        """The token outlives a kill between making the MLflow run and writing its receipt."""
        receipt = self.receipt(name)
        if receipt.get("token") == token:
            if client.get_run(receipt["mlflow_id"]).info.lifecycle_stage == "deleted":
                client.restore_run(receipt["mlflow_id"])
            return receipt["mlflow_id"]
        experiment_id, token = self.experiment_id(client, experiment), re.sub(r"\W", "", token)
        if found := client.search_runs([experiment_id], f"tags.`illposed.token` = '{token}'", max_results=1):
            return found[0].info.run_id
        return client.create_run(experiment_id, int(started * 1000), {"illposed.token": token}, name).info.run_id

    def _wrongly_running(self) -> Iterator[Run]:
        for file in self.outputs.root.glob("runs/*/status.json"):
            run = Run(file.parent)
            if self.receipt(run.id).get("shown", {}).get("state") == "running" and run.state != "running":
                yield run

    def _copy(self, client: "MlflowClient", run: Run, experiment: str | None) -> None:
        from mlflow.entities import Param, RunTag

        with self.outputs.lock(f"mlflow-{run.id}"):
            shown, origin = _shown(run), run.provenance
            token = origin["token"]
            mlflow_id = self.mlflow_id(client, run.id, token, experiment or origin["method"], origin["started"])
            tags = {
                "mlflow.runName": shown["name"] or run.id,
                "mlflow.source.name": origin["command"],
                "mlflow.source.git.commit": origin["commit"],
                "illposed.id": run.id,
                "illposed.cause": run.status.get("cause"),
                "mlflow.note.content": "\n\n".join(run.result["notes"]) if run.is_finished else None,
            }
            # Parameters cannot be changed, and a continued run may have its data at another path.
            known = client.get_run(mlflow_id).data
            params = {key: value for key, value in flatten(run.config).items() if safe_key(key) not in known.params}
            client.log_batch(
                mlflow_id,
                metrics=_metrics(run, self.receipt(run.id).get("logged_until", 0) if known.metrics else 0),
                params=[Param(safe_key(key), str(value)[:LONGEST_VALUE]) for key, value in params.items()],
                tags=[
                    RunTag(key, (value or "")[:LONGEST_VALUE])
                    for key, value in tags.items()
                    if value or key in known.tags
                ],
            )
            if run.is_finished:
                self.upload(client, mlflow_id, [run.folder / name for name in ARTIFACTS])
            if shown["state"] == "running":
                client.update_run(mlflow_id, "RUNNING")
            else:
                client.set_terminated(mlflow_id, STATUSES[shown["state"]], int(run.status["time"] * 1000))
            logged_until = max((point["time"] for point in _lasting_points(run)), default=0)
            receipt = {"mlflow_id": mlflow_id, "token": token, "shown": shown, "logged_until": logged_until}
            write_json(self.store.receipts / f"{run.id}.json", receipt)

    @staticmethod
    def upload(client: "MlflowClient", mlflow_id: str, paths: list[Any]) -> None:
        for path in paths:
            if path.is_dir():
                client.log_artifacts(mlflow_id, str(path), path.name)
            elif path.exists():
                client.log_artifact(mlflow_id, str(path))


def safe_key(key: str) -> str:
    """MLflow refuses most punctuation in keys, and what could be read as a way out of a folder."""
    return re.sub(r"[^\w\-./ ]|^[./]|/(?=[./]|$)", "_", key)[:250]


def _shown(run: Run) -> dict[str, Any]:
    names = run.names
    return {"state": run.state, "name": max(names, key=names.__getitem__, default=None), "time": run.status["time"]}


def _lasting_points(run: Run) -> list[dict[str, float]]:
    """Points after the checkpoint are held back: after a kill they would be logged a second time."""
    if run.state in ("finished", "failed"):
        return run.curves()
    saved = run.checkpoint.stat().st_mtime if run.checkpoint.exists() else 0
    return [point for point in run.curves() if point["time"] <= saved + 0.01]


def _metrics(run: Run, after: float) -> list[Any]:
    from mlflow.entities import Metric

    points = [point for point in _lasting_points(run) if point["time"] > after]
    if run.is_finished:
        result = run.result
        final = {key: value for key, value in result["metrics"].items() if not key.startswith("val/")}
        final |= {f"seconds/{stage}": seconds for stage, seconds in result["seconds"].items()}
        points.append(final | {"step": result["steps"], "time": run.status["time"]})
    return [
        Metric(safe_key(key), value, int(point["time"] * 1000), int(point["step"]))
        for point in points
        for key, value in point.items()
        if key not in POINT_KEYS
    ]
