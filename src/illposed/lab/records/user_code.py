"""Telling the user's own modules from the libraries that they import, and finding them without running them."""

import functools
import importlib.util
import json
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from illposed.core.io.places import PACKAGE

LIBRARY_FOLDERS = ("site-packages", "dist-packages")
MOST_OWN_FILES = 500  # a local wheel with more files is taken for a library, such as a build of PyTorch
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


@functools.cache
def is_users(file: str) -> bool:
    """Whether a module's file is the user's: not part of Python or illposed, nor installed from a package index."""
    parts = Path(file).parts
    if file.startswith(f"{PACKAGE}{os.sep}") or "hydra_plugins" in parts:
        return False
    for depth, part in enumerate(parts[:-1], 1):
        if part in LIBRARY_FOLDERS:
            return parts[depth] in _installed_from_source(Path(*parts[:depth]))
    return not file.startswith(STANDARD_LIBRARY)


@functools.cache
def _installed_from_source(folder: Path) -> set[str]:
    """The packages in this site-packages that pip took from a folder, a repository or a file.

    They count as the user's, because their code can change while their version stays the same.
    """
    found: set[str] = set()
    for record in folder.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError):
            files = PathDistribution(record.parent).files or []
            is_library_wheel = "archive_info" in json.loads(record.read_bytes()) and len(files) > MOST_OWN_FILES
            if not is_library_wheel:
                found |= {file.parts[0] for file in files}
    return found


def modules_behind(name: str, packages: frozenset[str]) -> Iterator[tuple[str, Path]]:
    """The names and files of the user's modules that importing a dotted name would run.

    The top-level `packages` count as the user's wherever they are installed.
    """
    spec, parts = None, name.split(".")
    for depth, part in enumerate(parts, 1):
        spec = _find(part, spec)
        if spec is None:
            return
        if spec.has_location and spec.origin:  # a namespace package has no file
            if not (parts[0] in packages or is_users(spec.origin)):
                return
            yield ".".join(parts[:depth]), file_of(spec)


def file_of(spec: Any) -> Path:
    """The file that holds a module. For a module in a zip archive, that is the archive."""
    return Path(getattr(spec.loader, "archive", None) or spec.origin).absolute()


def _find(name: str, parent: ModuleSpec | None) -> ModuleSpec | None:
    if parent is not None:
        return PathFinder.find_spec(name, list(parent.submodule_search_locations or ()))
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None


def loaded_modules() -> dict[Path, str]:
    """The files of the user's modules that this process has imported, with their names."""
    modules = {name: module for name, module in list(sys.modules.items()) if name not in ("__main__", "__mp_main__")}
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules.items()}
    own = {name: file for name, file in files.items() if isinstance(file, str) and is_users(file)}
    return {Path(file).absolute(): name for name, file in own.items() if Path(file).is_file()}
