"""`illposed ui`: MLflow's web interface for the outputs folder, on loopback."""

import os
import signal
import subprocess
import sys

from illposed.lab.records.outputs import Outputs
from illposed.lab.records.provenance import without_credentials
from illposed.lab.tracking.mirror import Mirror


def serve(outputs: Outputs, port: int) -> int:
    """Runs the server until it is stopped, and returns its exit code."""
    mirror = Mirror(outputs)
    if mirror.store.uri.startswith("http"):
        print(f"Runs go to the server in MLFLOW_TRACKING_URI, whose UI is at {without_credentials(mirror.store.uri)}")
        return 0
    mirror.store.open()
    print(f"MLflow's UI is starting at http://127.0.0.1:{port}. Ctrl-C stops it.", flush=True)
    options = ["--backend-store-uri", mirror.store.uri, "--default-artifact-root", mirror.store.artifacts.as_uri()]
    options += ["--no-serve-artifacts", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    no_job_runners = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen([sys.executable, "-m", "mlflow", "ui", *options], env=no_job_runners | os.environ) as server:
        signal.signal(signal.SIGTERM, lambda *received: server.terminate())
        mirror.sync_all(lambda: server.poll() is None)  # while it serves: rebuilding a lost store takes minutes
        return server.wait()
