"""Where things are: the built-in configs, the outputs, the cache, the data sets, and paths that users type."""

import os
from contextvars import ContextVar
from pathlib import Path

from platformdirs import user_cache_path

from illposed.core.errors import UserError

PACKAGE = Path(__file__).parents[2]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1] / "conf"  # in a wheel, or a checkout
# `illposed rerun` sets this to an empty folder, so that it reuses nothing that an earlier run cached.
OTHER_CACHE: ContextVar[Path | None] = ContextVar("cache", default=None)


def located(path: str | Path) -> Path:
    """The absolute path, with `~` expanded. Unlike `Path.expanduser`, it accepts a file called `~draft.csv`."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def real(path: Path) -> Path:
    """The path with every link followed. Unlike `Path.resolve`, it does not raise at a link to itself."""
    return Path(os.path.realpath(path))


def check_exists(path: Path) -> None:
    """Refuses an input path unless there is a regular file or a folder at it."""
    if path.is_symlink() and not path.exists():
        raise UserError(f"{path} is a link that leads to no file or folder. Give the place that it should lead to.")
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise UserError(f"{path} is a pipe or a device, which cannot be read twice. Save its content in a file.")
    if not path.exists():
        raise UserError(f"There is no file or folder at {path}. Check the spelling and the working folder.")


def outputs_root() -> Path:
    return located(os.environ.get("ILLPOSED_OUTPUTS") or "outputs")


def cache_root() -> Path:
    return OTHER_CACHE.get() or outputs_root() / "cache"


def data_root() -> Path:
    return located(os.environ.get("ILLPOSED_DATA") or user_cache_path("illposed"))
