"""Where a run came from."""

import functools
import os
import platform
import re
import shlex
import subprocess
import sys
import time
import uuid
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from illposed.lab.config import Placement
from illposed.lab.hardware import Machine
from illposed.lab.identity import Identity
from illposed.lab.record import Record, Run
from illposed.lab.source import PACKAGE

LIBRARIES = ("illposed", "torch", "pytorch-lightning", "numpy", "pandas", "timm", "hydra-core", "optuna", "mlflow")
COMMAND = "ILLPOSED_COMMAND"  # in the environment, so that workers inherit it


def command_line() -> str:
    return without_credentials(os.environ.get(COMMAND) or shlex.join(sys.argv))


def without_credentials(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def origin(record: Record) -> dict[str, Any]:
    """The token tells this folder from an earlier one of the same id, and outlives a continuation."""
    earlier = record.provenance if record.exists else {"token": uuid.uuid4().hex, "started": time.time()}
    return earlier | {"command": command_line()}


def provenance(run: Run, identity: Identity, machine: Machine, placement: Placement) -> dict[str, Any]:
    return origin(run) | {
        "method": identity.job.method.name,
        "stages": identity.job.stages,
        **_software(),
        "data": identity.data,
        "source": identity.source,
        "hardware": machine.describe() | asdict(placement),
    }


@functools.cache
def _software() -> dict[str, Any]:
    versions = {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    return {"versions": versions, "commit": _commit()}


def _commit() -> str | None:
    checkout = PACKAGE.parents[1]
    if not (checkout / ".git").exists():
        return None
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(describe, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
