"""The built-in configs, the two folders that the environment names, and paths as users type them."""

import os
from contextvars import ContextVar
from pathlib import Path

from platformdirs import user_cache_path

from illposed.core.errors import UserError

PACKAGE = Path(__file__).parents[2]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1] / "conf"  # in a wheel, or a checkout
OTHER_CACHE: ContextVar[Path | None] = ContextVar("cache", default=None)  # for a rerun, which must find nothing


def located(path: str | Path) -> Path:
    """Absolute, with `~` expanded. Unlike pathlib's, this leaves a file called `~draft.csv` alone."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def real(path: Path) -> Path:
    """With every link followed. Unlike pathlib's, this does not raise at a link to itself."""
    return Path(os.path.realpath(path))


def check_exists(path: Path) -> None:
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
