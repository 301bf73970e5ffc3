"""Hashes of values, of data files and of source code."""

import functools
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from illposed.core.errors import UserError

LENGTH = 12
PACKAGE = Path(__file__).parents[1]
_confirmed: set[Path] = set()


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def data_digest(path: Path, files: list[Path]) -> str:
    """Of a file's content, or of the names and contents of a folder's files."""
    if not path.is_dir():
        return _file_digest(path)
    listed = [(file.relative_to(path).as_posix(), _file_digest(file)) for file in files]
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_digest(place: Path) -> str:
    """Of a module or a package, as this process first saw it: that is the code that it goes on running."""
    return digest_of(
        {file.relative_to(place.parent).as_posix(): digest for file, digest in _first_sight(place).items()}
    )


def confirm_source(place: Path) -> None:
    """Methods import late, so a module may have been edited between its digest and its import."""
    imported = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    for file, digest in _first_sight(place).items():
        if file not in _confirmed and str(file) in imported:
            if _code_digest(file) != digest:
                raise UserError(f"{file} was edited while this command was starting. Run the command again.")
            _confirmed.add(file)


@functools.cache
def _first_sight(place: Path) -> dict[Path, str]:
    return {file: _code_digest(file) for file in (place.rglob("*.py") if place.is_dir() else [place])}


def _code_digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
