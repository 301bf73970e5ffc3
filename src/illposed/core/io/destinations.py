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
    """How the command line, which knows what runs have read, protects those files from a method, which does not."""
    return set_within(_guard, guard)


def settled(typed: str | Path) -> Path:
    """Absolute, and with no `..`: behind a folder that is yet to be made, that would hide a file which is there."""
    path = located(typed)
    if ".." not in path.parts:
        return path
    return real(path) if path.name == ".." else real(path.parent) / path.name


def destination(typed: str | Path, name_in_folder: str, endings: Collection[str] = ()) -> Path:
    """The file that `-o` stands for. A folder, or a name that ends in a slash, gets a file inside it."""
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
    for above in {above for folder in {path.parent for path in paths} for above in (folder, *folder.parents)}:
        if not above.is_dir() and (above.exists() or above.is_symlink()):
            raise UserError(f"{above} is no folder, so nothing can be written in it. Give -o another place.")
    read = {inode_of(source) for source in sources}
    for path in paths:
        if path.exists() and inode_of(path) in read:
            raise UserError(f"Writing to {path} would overwrite the input. Give -o another name.")
        check_replaceable(path)
    _guard.get()(paths)


@contextmanager
def writing_to(paths: Iterable[Path], sources: Iterable[Path] = ()) -> Iterator[None]:
    """Checks all of `paths` first, and afterwards says which of them were replaced."""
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
    """Equal for every name and link of one file."""
    facts = path.stat()
    return facts.st_dev, facts.st_ino
