"""Hashes of the source code that computes a run."""

import functools
import hashlib
import sys
from collections.abc import Iterable
from pathlib import Path

from illposed.core.errors import UserError
from illposed.core.hashing import digest_of

PACKAGE = Path(__file__).parents[1]
_confirmed: set[Path] = set()


def source_digest(place: Path) -> str:
    """Of a module or a package, as this process first saw it: that is the code that it goes on running."""
    return digest_of(
        {file.relative_to(place.parent).as_posix(): digest for file, digest in _first_sight(place).items()}
    )


def confirm_source(places: Iterable[Path]) -> None:
    """Methods import late, so a module may have been edited between its digest and its import."""
    imported = _imported_files(len(sys.modules))
    for file, digest in (each for place in places for each in _first_sight(place).items()):
        if file not in _confirmed and str(file) in imported:
            if _code_digest(file) != digest:
                raise UserError(f"{file} was edited while this command was starting. Run the command again.")
            _confirmed.add(file)


@functools.lru_cache(maxsize=1)
def _imported_files(modules: int) -> set[str | None]:
    return {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}


@functools.cache
def _first_sight(place: Path) -> dict[Path, str]:
    return {file: _code_digest(file) for file in (place.rglob("*.py") if place.is_dir() else [place])}


def _code_digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
