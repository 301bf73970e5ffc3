"""The code that computes a run: ours a package at a time, and the user's a module at a time, by following imports."""

import functools
import importlib.util
import marshal
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any, Self

from illposed.core.context import set_within
from illposed.core.errors import ChangedError, UserError
from illposed.core.io.hashing import digest_of
from illposed.core.io.places import PACKAGE
from illposed.core.own_code import CODE
from illposed.core.saved import MANIFEST
from illposed.lab.records.syntax import analyse
from illposed.lab.records.user_code import file_of, is_users, loaded_modules, modules_behind

SHARED = (
    "illposed.core",
    "illposed.lab.config.job",
    "illposed.lab.plain",
    "illposed.lab.training",
)  # they compute every run
# Signs that code may reach a module by a name that no import statement shows.
IMPORTS_BY_NAME = re.compile(
    rb"importlib|__import__|sys\.modules|runpy|pkgutil|pydoc|hydra|pickle|dill|joblib|\.load\(|(?<!\.)\b(exec|eval)\("
)
PYC_HEADER = 16  # bytes

_contents: dict[Path, bytes] = {}  # each file as this process ran it or, until then, as it first saw it
_executed: set[Path] = set()
_reading = ContextVar("reading", default=False)  # our own look at a file is no use of it
_followed: set[Path] = set()  # the user's files that some job's imports lead to
_callers: set[Path] = set()  # and those that their script or notebook had imported before it started a run


@functools.cache
def watch_imports() -> None:
    """From now on, remember each file as it is when it is run. Methods import late, and files can change meanwhile."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "exec" and (name := getattr(arguments[0], "co_filename", "")).endswith(".py"):
        with suppress(OSError):
            if name.startswith(str(PACKAGE)) or is_users(name):
                file = Path(name).absolute()
                _contents[file] = _read(file)
                _executed.add(file)
                if is_users(name):
                    _refuse_stale_bytecode(file, arguments[0])
    elif event == "open" and str(arguments[0]).endswith(".py") and arguments[1] == "r" and not _reading.get():
        if sys._getframe(1).f_globals.get("__name__") in ("tokenize", "shutil"):  # a traceback, or a copy
            return
        with suppress(OSError):  # as for exec(open(name).read())
            if is_users(str(file := Path(arguments[0]).absolute())):
                content_of(file)
                _executed.add(file)


def _refuse_stale_bytecode(file: Path, code: CodeType) -> None:
    """Python trusts its cache if a file's size and second are the same, as they can be after `cp -p`."""
    cached = Path(importlib.util.cache_from_source(str(file)))
    with suppress(SyntaxError, EOFError):
        is_from_cache = cached.exists() and marshal.loads(cached.read_bytes()[PYC_HEADER:]) == code
        if is_from_cache and compile(_contents[file], file, "exec", dont_inherit=True) != code:
            cached.unlink()
            raise ChangedError(f"Python had cached an older version of {file}, which is now deleted. Run it again")


def _read(file: Path) -> bytes:
    with set_within(_reading, True):
        return file.read_bytes()


def content_of(file: Path) -> bytes:
    if file not in _contents:
        _contents[file] = _read(file)
    return _contents[file]


def forget_edited_modules() -> None:
    """For a notebook, whose process lives on. If a file of the user's was edited, all are imported afresh."""
    _callers.update(loaded_modules())
    own = [file for file in _contents if is_users(str(file))]
    if any(not file.exists() or _read(file) != _contents[file] for file in own):
        _forget({name: file for file, name in loaded_modules().items() if file in _followed})
        for file in own:
            del _contents[file]
        _executed.difference_update(own)


def forget_unwatched_modules(targets: Iterable[str]) -> None:
    """A notebook may have imported a module before its first run, and edited it since. That version is unknown.

    So if any such file was written while this process was running, the modules behind `targets` are imported afresh.
    """
    if not (unwatched := _callers - _executed):
        return
    import psutil

    own, started = (
        _follow([], [each for each in targets if not each.startswith("__main__.")])[0],
        psutil.Process().create_time(),
    )
    if any(file in unwatched and file.stat().st_mtime > started - 1 for file in own.values()):
        _forget(own)


def _forget(modules: Mapping[str, Path]) -> None:
    for name, file in modules.items():
        sys.modules.pop(name, None)
        with suppress(OSError):  # Python would trust it after an edit of the same size, within a second
            Path(importlib.util.cache_from_source(str(file))).unlink()
    importlib.invalidate_caches()


def place_of(name: str) -> Path | None:
    """The folder or the file of one of our own packages or modules."""
    package, *parts = name.split(".")
    if package != PACKAGE.name or not parts or not all(part.isidentifier() for part in parts):
        return None
    place = PACKAGE.joinpath(*parts)
    return place if place.is_dir() else place.with_suffix(".py")


def source_digest(place: Path) -> str:
    """The digest of a module, or of a package with the weights that ship in it."""
    files = _files_in(place)
    names = (file.relative_to(place).as_posix() for file in files)
    return digest_of(dict(zip(names, (each.digest for each in analyse(list(map(content_of, files)))), strict=True)))


@functools.cache
def _files_in(place: Path) -> list[Path]:
    return [*place.rglob("*.py"), *place.rglob("*.safetensors")] if place.is_dir() else [place]


@dataclass(frozen=True)
class Source:
    """The code behind one job."""

    places: dict[str, Path]  # by the name of a package or a module
    digests: dict[str, str]
    root: Path | None  # the folder from which the user's code is imported, if there is any

    @classmethod
    def of(cls, modules: Iterable[str], parts: Sequence[str] = ()) -> Self:
        """`modules` define schemas, and have been imported. `parts` are import paths, which need not have been."""
        modules = list(dict.fromkeys(modules))
        own, ours = _follow([name for name in modules if not place_of(name)], parts)
        units = [unit for unit in map(_unit, (*modules, *ours, *parts)) if not unit.startswith(SHARED)]
        places = {name: place for name in (*SHARED, *units) if (place := place_of(name))}
        places = {name: place for name, place in places.items() if place.exists()} | own
        _followed.update(own.values())
        root = next((file.parents[_copy_name(name, file).count("/")] for name, file in own.items()), None)
        return cls(places, {name: source_digest(place) for name, place in sorted(places.items())}, root)

    def confirm(self) -> None:
        for name, place in self.places.items():
            if source_digest(place) != self.digests[name]:
                raise ChangedError(f"{place} was edited between this command's start and its import. Run it again.")

    @property
    def own_files(self) -> dict[str, Path]:
        """The user's, by their paths below a folder from which they could be imported."""
        return {_copy_name(name, file): file for name, file in self.places.items() if not place_of(name)}

    def late_files(self) -> dict[str, Path]:
        """The user's other files that have run, by their paths from `root`. No import statement led to them."""
        if self.root is None:
            return {}
        own = set(self.own_files.values())
        may_import_any = any(IMPORTS_BY_NAME.search(content_of(file)) for file in own)
        ran = set(loaded_modules()) | {file for file in _executed if is_users(str(file))}
        # The others are those of a sweep's other cells, of the script that started the run, or of an earlier model.
        late = ran - (own if may_import_any else _followed | _callers)
        late = {file for file in late if _copy_holding(file) in (None, self.root)}
        return {Path(os.path.relpath(file, self.root)).as_posix(): file for file in sorted(late)}

    def late_changes(self, recorded: Mapping[str, Mapping[str, str]]) -> dict[str, str | None]:
        """The present digests of those of a run's late files that have changed since, or that others now stand for."""
        changes = {}
        for path, late in recorded.items():
            module = late.get("module")
            importable = dict(modules_behind(module, frozenset())).get(module) if module else None
            file = importable or Path(os.path.normpath((self.root or Path()) / path))
            if (digest := source_digest(file) if file.is_file() else None) != late["digest"]:
                changes[path] = digest
        return changes


def _copy_holding(file: Path) -> Path | None:
    """The folder in which a record or a saved model keeps this copy of a file, if it is one."""
    marks = {"source": "provenance.json", CODE: MANIFEST}
    return next(
        (each for each in file.parents if each.name in marks and each.with_name(marks[each.name]).exists()), None
    )


def _unit(module: str) -> str:
    """Methods and `core` count as wholes. Most of `lab` only reports, so it counts a module at a time."""
    return ".".join(module.split(".")[: 4 if module.startswith("illposed.lab.") else 2])


def _copy_name(module: str, file: Path) -> str:
    folders = module.split(".") if file.stem == "__init__" else module.split(".")[:-1]
    return "/".join([*folders, file.name])


def _follow(modules: list[str], parts: Sequence[str]) -> tuple[dict[str, Path], set[str]]:
    """The user's modules that these lead to, by following imports; and the names that they import from illposed."""
    packages, found, ours = frozenset(name.partition(".")[0] for name in modules), dict[str, Path](), set[str]()
    waiting: list[tuple[str, Path]] = []
    for part in parts:
        if part.startswith("__main__."):
            raise UserError(f"{part} is in no module, so no record could hold its code. Save it in a file of its own.")
        waiting += [] if place_of(_unit(part)) else modules_behind(part, packages)
    for name in modules:
        if not (file := getattr(module := sys.modules[name], "__file__", None)):
            raise UserError(f"The module {name} has no file, so no record could hold its code. Save it in one.")
        waiting += [
            (name, file_of(module.__spec__) if module.__spec__ else Path(file).absolute()),
            *modules_behind(name, packages),
        ]
    for name, file in waiting:  # which grows meanwhile
        if name not in found:
            found[name] = file
            theirs, from_us = _imports(name, file, content_of(file), packages)
            waiting += theirs
            ours |= from_us
    return found, ours


@functools.cache
def _imports(
    module: str, file: Path, content: bytes, packages: frozenset[str]
) -> tuple[list[tuple[str, Path]], set[str]]:
    """Found once, so that every cell of a sweep sees the same, whatever the code does to `sys.path` meanwhile."""
    package, names = module if file.stem == "__init__" else module.rpartition(".")[0], []
    for name in analyse([content])[0].imports:
        with suppress(ImportError):  # a relative import that leads out of its package
            names.append(importlib.util.resolve_name(name, package))
    theirs = [each for name in names if not place_of(_unit(name)) for each in modules_behind(name, packages)]
    return theirs, {name for name in names if place_of(_unit(name))}
