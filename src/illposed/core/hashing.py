"""Hashes of values and of files."""

import functools
import hashlib
import json
import time
from pathlib import Path
from typing import Any

LENGTH = 12
SETTLED_SECONDS = 3  # file times are coarse: a file that is younger could change again and keep its time


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def content_digest(path: Path, files: list[Path]) -> str:
    """Of a file's content, or of the names and contents of some of a folder's files."""
    if not path.is_dir():
        return file_digest(path)
    listed = [("/".join(file.parts[len(path.parts) :]), file_digest(file)) for file in files]
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """A sweep asks for every cell, so a file that has not been touched is read once in a process."""
    facts = path.stat()
    is_settled = time.time() - max(facts.st_mtime, facts.st_ctime) > SETTLED_SECONDS
    return (_read if is_settled else _read.__wrapped__)(path, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)


@functools.cache
def _read(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
