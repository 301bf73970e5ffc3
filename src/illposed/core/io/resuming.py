"""Keeping what a long prediction has finished, so that the same command goes on from there after a kill.

A folder is done a file at a time, and a file in pieces: strips, tiles or batches. Finished pieces are appended to a
journal in the cache. A repeat reads them back in order, and computes only those past the journal's end.
"""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock

from illposed.core.context import set_within
from illposed.core.errors import UserError
from illposed.core.io.hashing import Stamp, digest_of
from illposed.core.io.places import cache_root
from illposed.core.progress import progress

log = logging.getLogger(__name__)


class Journal:
    """Arrays in the order in which they were made. It only saves time, so a full disk just ends it."""

    def __init__(self, file: IO[bytes] | None) -> None:
        self.file = file

    def piece(self, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if self.file is None:
            return compute()
        if (start := self.file.tell()) < os.fstat(self.file.fileno()).st_size:
            with suppress(ValueError, EOFError):  # a kill may have cut the last one short
                return np.load(self.file, allow_pickle=False)
            self.file.truncate(self.file.seek(start))
        array = compute()
        try:
            np.save(self.file, array, allow_pickle=False)
        except OSError:
            self.file = None
        return array


_journal: ContextVar[Journal | None] = ContextVar("journal", default=None)
_job: ContextVar[Any] = ContextVar("job", default=None)


def resumable_as(job: Any) -> AbstractContextManager[None]:
    """`job` holds all that decides the outputs but the input files: the model, the code and the options."""
    return set_within(_job, job)


def piece(compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The next piece of the file that is being done: from its journal, or else computed."""
    return journal.piece(compute) if (journal := _journal.get()) else compute()


@contextmanager
def journal_for(key: Any) -> Iterator[Journal]:
    """It is kept if the block is stopped, and deleted if it ends or is refused."""
    path = cache_root() / "progress" / f"{digest_of(key)}.journal"
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=0))
            path.touch()
            file = stack.enter_context(path.open("r+b", buffering=0))
        except OSError:  # the cache is read-only, or another process has this journal
            file = None
        if file and path.stat().st_size:
            log.info("Going on from where an earlier command stopped.")

        def discard() -> None:
            stack.close()
            for each in (path, path.with_suffix(".lock")) if file else ():
                each.unlink(missing_ok=True)

        try:
            yield Journal(file)
        except UserError:
            discard()
            raise
        discard()


def each_file(
    outputs: Mapping[Path, Path],
    convert: Callable[[Path, Path], str],
    label: str,
    also_read: Callable[[Path], Sequence[Path]] = lambda source: (),
) -> tuple[dict[Path, str], list[str]]:
    """Converts each source to its output, unless that is done already. One that is refused stops no other.

    Returns what `convert` said of each source, and the refusals.
    """
    job, said, refusals = _job.get(), dict[Path, str](), list[str]()
    ledger = _Ledger(job and [job, str(next(iter(outputs.values())).parent)])
    kept = 0
    for source, output in progress(outputs.items(), label):
        inputs = [str(source), str(output), *map(Stamp.of, [source, *also_read(source)])]
        if (earlier := ledger.find(inputs, output)) is not None:
            said[source], kept = earlier, kept + 1
            continue
        try:
            with _in_pieces(job and [job, inputs]):
                said[source] = convert(source, output)
            ledger.add(inputs, output, said[source])
        except UserError as error:
            refusals.append(str(error))
    if kept:
        log.info("Kept %s of %s outputs, which an earlier command had finished.", f"{kept:,}", f"{len(outputs):,}")
    if not refusals:
        ledger.discard()
    return said, refusals


@contextmanager
def _in_pieces(key: Any) -> Iterator[None]:
    if not key:
        yield
        return
    with journal_for(key) as journal, set_within(_journal, journal):
        yield


class _Ledger:
    """A line for each finished file, which counts for as long as neither its input nor its output is touched."""

    def __init__(self, key: Any) -> None:
        self.path = cache_root() / "progress" / f"{digest_of(key)}.done" if key else None
        lines = self.path.read_text(encoding="ascii").splitlines() if self.path and self.path.exists() else []
        self.said: dict[str, str] = {}
        for line in lines:
            with suppress(ValueError):  # cut short
                self.said |= json.loads(line)

    def find(self, inputs: list[Any], output: Path) -> str | None:
        return self.said.get(digest_of([inputs, Stamp.of(output)])) if output.exists() else None

    def add(self, inputs: list[Any], output: Path, said: str) -> None:
        if self.path:
            with suppress(OSError), self.path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps({digest_of([inputs, Stamp.of(output)]): said}))

    def discard(self) -> None:
        if self.path:
            with suppress(OSError):
                self.path.unlink()
