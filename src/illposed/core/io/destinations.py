"""The files that a command is about to write, checked before it does any work."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path

from illposed.core.context import set_within
from illposed.core.errors import UserError, listing
from illposed.core.io.files import check_replaceable, remove_abandoned_drafts
from illposed.core.io.hashing import Stamp
from illposed.core.io.places import located, real

log = logging.getLogger(__name__)
Guard = Callable[[Sequence[Path]], None]  # raises if one of these files must not be written
_guard: ContextVar[Guard] = ContextVar("guard", default=lambda paths: None)


def guarded_by(guard: Guard) -> AbstractContextManager[None]:
    """Inside the block, `check_outputs` also calls `guard`.

    The command line knows which files runs have read, and a method does not. This lets it protect those files from what
    the method writes.
    """
    return set_within(_guard, guard)


def settled(typed: str | Path) -> Path:
    """The absolute path with any `..` resolved.

    Left in place, `new/../data.csv` would seem not to exist until `new` is made, and would then overwrite `data.csv`.
    """
    path = located(typed)
    if ".." not in path.parts:
        return path
    return real(path) if path.name == ".." else real(path.parent) / path.name


def destination(typed: str | Path, name_in_folder: str, endings: Collection[str] = ()) -> Path:
    """The file that `-o` stands for. For a folder, or a name that ends in a slash, it is `name_in_folder` inside it."""
    path = settled(typed)
    if path.is_dir() or str(typed).endswith(("/", "\\")):
        path /= name_in_folder
    if endings:
        check_ending(path, endings)
    return path


def check_ending(path: Path, endings: Collection[str]) -> None:
    if not path.name.lower().lstrip(".").endswith(tuple(endings)):
        raise UserError(
            f"The ending of {path.name} names no format that this can be written in. "
            f"Use one of {listing(endings)}; or a slash, for a folder."
        )


def check_outputs(paths: Sequence[Path], sources: Iterable[Path] = ()) -> None:
    """Refuses unless all of `paths` may be written by a command that reads `sources`."""
    paths = list(map(settled, paths))
    if twice := [path for path, count in Counter(paths).items() if count > 1]:
        raise UserError(f"Two inputs would both be written to {twice[0]}. Rename one of them.")
    for ancestor in {ancestor for folder in {path.parent for path in paths} for ancestor in (folder, *folder.parents)}:
        if not ancestor.is_dir() and (ancestor.exists() or ancestor.is_symlink()):
            raise UserError(f"{ancestor} is no folder, so nothing can be written in it. Give -o another place.")
    read = {inode_of(source) for source in sources}
    for path in paths:
        if path.exists() and inode_of(path) in read:
            raise UserError(f"Writing to {path} would overwrite the input. Give -o another name.")
        check_replaceable(path)
    _guard.get()(paths)


@contextmanager
def writing_to(paths: Iterable[Path], sources: Iterable[Path] = ()) -> Iterator[None]:
    """Runs `check_outputs` before the block, and after it warns of the earlier files that were replaced."""
    check_outputs(paths := list(paths), sources)
    for folder in {path.parent for path in paths}:
        remove_abandoned_drafts(folder)
    earlier = {path: Stamp.of(path) for path in paths if path.exists()}
    try:
        yield
    finally:
        if replaced := [path for path, stamp in earlier.items() if path.exists() and Stamp.of(path) != stamp]:
            log.warning("Replaced the earlier %s.", listing(replaced, most=3))


def inode_of(path: Path) -> tuple[int, int]:
    """A file's device and inode, which are the same under each of its names and links."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino
