"""The two folders that the environment names, and paths as users type them."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def located(path: str | Path) -> Path:
    """Absolute, with `~` expanded. Unlike pathlib's, this leaves a file called `~draft.csv` alone."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def outputs_root() -> Path:
    return located(os.environ.get("ILLPOSED_OUTPUTS") or "outputs")


def data_root() -> Path:
    return located(os.environ.get("ILLPOSED_DATA") or user_cache_path("illposed"))
