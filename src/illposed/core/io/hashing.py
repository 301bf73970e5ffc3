"""Hashes of values and of files, and whether a file is still the one that was hashed."""

import functools
import hashlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

from illposed.core.errors import ChangedError

LENGTH = 12
SMALL = 2**18  # bytes
SETTLED_SECONDS = 3  # file times are coarse: a file that is younger could change again and keep its time


class Stamp(NamedTuple):
    """What any write to a file changes, even one that puts back its content and its time of modification."""

    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: Path) -> Self:
        facts = path.stat()
        return cls(facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)


class Version(NamedTuple):
    """A file, as it was when it was hashed."""

    path: Path
    stamp: Stamp
    digest: str

    @classmethod
    def of(cls, path: Path) -> Self:
        """A sweep asks for every cell, so a file that has not been touched is read once in a process."""
        stamp = Stamp.of(path)
        is_settled = time.time() - max(stamp.modified, stamp.changed) / 1e9 > SETTLED_SECONDS
        return cls(path, stamp, (_read if is_settled else _read.__wrapped__)(path, stamp))


def confirm_unchanged(versions: Iterable[Version]) -> None:
    """Call this after reading the files, and before storing anything under their digests."""
    for version in versions:
        if not version.path.exists() or Version.of(version.path) != version:
            raise ChangedError(f"{version.path} changed while it was in use, so no result was stored. Run it again.")


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    return Version.of(path).digest


def digests_by_name(path: Path, versions: Iterable[Version]) -> dict[str, str]:
    """Of some of a folder's files, by their names below it. A lone file has the empty name."""
    depth = len(path.parts)
    return {"/".join(each.path.parts[depth:]): each.digest for each in versions}


def content_digest(digests: dict[str, str]) -> str:
    """Of a file's content, or of the names and contents of a folder's files."""
    return digests.get("") or hashlib.sha256(json.dumps(list(digests.items())).encode()).hexdigest()


@functools.cache
def _read(path: Path, stamp: Stamp) -> str:
    with path.open("rb", buffering=0) as file:
        # For a small image, `file_digest`'s buffer would cost more than the hash.
        return (hashlib.sha256(file.read()) if stamp.size < SMALL else hashlib.file_digest(file, "sha256")).hexdigest()
