"""Hashes of values and of files, and whether a file is still the one that was hashed."""

import functools
import hashlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

from illposed.core.errors import ChangedError

LENGTH = 12  # hexadecimal digits in a short digest, such as a run's id
SMALL_FILE_BYTES = 2**18
# File times are coarse, so a younger file could change again and keep its stamp. Its hash is not cached.
MIN_AGE_SECONDS = 3


class Stamp(NamedTuple):
    """The parts of a file's `stat` that tell whether it was written to, even if its content and mtime were restored."""

    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: Path) -> Self:
        stat = path.stat()
        return cls(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


class Version(NamedTuple):
    """A file at one moment: its stamp and the SHA-256 of its content."""

    path: Path
    stamp: Stamp
    digest: str

    @classmethod
    def of(cls, path: Path) -> Self:
        """Hashes the file. The result is cached by its stamp, since every cell of a sweep asks for the same files."""
        stamp = Stamp.of(path)
        is_old_enough = time.time() - max(stamp.modified, stamp.changed) / 1e9 > MIN_AGE_SECONDS
        return cls(path, stamp, _cached_sha256(path, stamp) if is_old_enough else _sha256(path, stamp))


def confirm_unchanged(versions: Iterable[Version]) -> None:
    """Raises if a file has changed since it was hashed. Call it after reading, and before storing any result."""
    for version in versions:
        if not version.path.exists() or Version.of(version.path) != version:
            raise ChangedError(f"{version.path} changed while it was in use, so no result was stored. Run it again.")


def digest_of(value: Any) -> str:
    """A short hash of any value that JSON can hold. The order of a dictionary's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    return Version.of(path).digest


def digests_by_name(path: Path, versions: Iterable[Version]) -> dict[str, str]:
    """Each file's digest, by its path relative to `path`. If `path` is itself the file, that name is empty."""
    depth = len(path.parts)
    return {"/".join(each.path.parts[depth:]): each.digest for each in versions}


def content_digest(digests: dict[str, str]) -> str:
    """One digest for the result of `digests_by_name`: a lone file's own, or one of a folder's names and contents."""
    return digests.get("") or hashlib.sha256(json.dumps(list(digests.items())).encode()).hexdigest()


def _sha256(path: Path, stamp: Stamp) -> str:
    with path.open("rb", buffering=0) as file:
        if (
            stamp.size < SMALL_FILE_BYTES
        ):  # the buffer that `hashlib.file_digest` allocates would cost more than the hash
            return hashlib.sha256(file.read()).hexdigest()
        return hashlib.file_digest(file, "sha256").hexdigest()


_cached_sha256 = functools.cache(_sha256)
