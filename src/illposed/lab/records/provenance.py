"""Where a run came from."""

import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import time
import uuid
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from illposed.core.io.files import replacing, write_json
from illposed.core.io.places import PACKAGE
from illposed.core.own_code import CODE
from illposed.core.parts import targets_in
from illposed.lab.analysis.differences import settings
from illposed.lab.config.job import Placement
from illposed.lab.records.identity import Identity
from illposed.lab.records.run import Record, Run
from illposed.lab.records.source import content_of, source_digest
from illposed.lab.records.user_code import loaded_modules
from illposed.lab.registry import unregistered
from illposed.lab.training.hardware import Machine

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
        "project": _project(identity.code.root or Path.cwd(), tuple(identity.code.own_files.values())),
        "inputs": {key: str(each.place) for key, each in identity.inputs.items()},
        "data": identity.data,
        "source": identity.source,
        "hardware": machine.describe() | asdict(placement),
        **({"training": settings(tested.run)} if (tested := identity.job.evaluates) and tested.run else {}),
    }


def keep_source(run: Run, identity: Identity) -> None:
    """Copies the user's files as they were run, and notes those that turned up only while it was running."""
    late = identity.code.late_files()
    for name, file in (identity.code.own_files | late).items():
        if not (copy := run.folder / "source" / name.replace("../", "_/")).exists():
            with replacing(copy) as draft:
                draft.write_bytes(content_of(file))
    if late:
        facts, modules = run.provenance, loaded_modules()
        found = {name: {"module": modules.get(file), "digest": source_digest(file)} for name, file in late.items()}
        facts["late_source"] = facts.get("late_source", {}) | found
        facts["project"] = _project(identity.code.root, (*identity.code.own_files.values(), *late.values()))
        write_json(run.folder / "provenance.json", facts)


def keep_model_code(run: Run, identity: Identity) -> None:
    """A model of the user's own classes takes their code along, since MLflow serves its folder without the record."""
    config = identity.job.resolved()  # the data's classes count too: a classifier is used with its backbone
    if (run.folder / "source").is_dir() and unregistered(targets_in([config["model"], config["data"]])):
        shutil.copytree(run.folder / "source", run.model / CODE, dirs_exist_ok=True)


@functools.cache
def _project(folder: Path, files: tuple[Path, ...]) -> dict[str, Any] | None:
    """The repository of the user's code, or of the working folder. It is dirty too if it lacks a file that ran."""
    if (commit := _git(folder, "rev-parse", "HEAD")) is None:
        return None
    top = Path(_git(folder, "rev-parse", "--show-toplevel") or folder)
    inside = [str(file.resolve()) for file in files if file.resolve().is_relative_to(top)]
    are_tracked = not inside or _git(folder, "ls-files", "--error-unmatch", "--", *inside) is not None
    return {"commit": commit, "dirty": bool(_git(folder, "status", "--porcelain", "-uno")) or not are_tracked}


@functools.cache
def _software() -> dict[str, Any]:
    versions = {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    return {"versions": versions, "commit": _commit()}


def _commit() -> str | None:
    checkout = PACKAGE.parents[1]
    if not (checkout / ".git").exists():
        return None
    return _git(checkout, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")


def _git(folder: Path, *arguments: str) -> str | None:
    """None if it fails. A repository's own settings could name a monitor for git to run."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        return os.fsdecode(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.strip())
    except (OSError, subprocess.CalledProcessError):
        return None
