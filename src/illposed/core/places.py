"""The two folders that the environment names."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def outputs_root() -> Path:
    return Path(os.environ.get("ILLPOSED_OUTPUTS") or "outputs").expanduser().absolute()


def data_root() -> Path:
    return Path(os.environ.get("ILLPOSED_DATA") or user_cache_path("illposed")).expanduser().absolute()
