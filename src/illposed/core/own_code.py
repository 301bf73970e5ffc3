"""Running the user's own classes from a saved model: only after they agree, and from the model's own copy of them."""

import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import cast

from illposed.core.context import set_within
from illposed.core.errors import UserError, listing

CODE = "code"  # the folder in a saved model that holds the copy
AGREED = "ILLPOSED_YES"  # in the environment, so that a sweep's workers inherit it

_ask: ContextVar[Callable[[str], bool]] = ContextVar("ask", default=lambda question: False)
_active: ContextVar[frozenset[Path]] = ContextVar("active", default=frozenset())
_imported: dict[
    tuple[Path, float], dict[str, ModuleType]
] = {}  # from each copy, so that its classes keep their identity


def asking(ask: Callable[[str], bool]) -> AbstractContextManager[None]:
    """Within the block, `ask` gets the question whether some code may run. It gets each question once."""
    return set_within(_ask, cast(Callable[[str], bool], functools.cache(ask)))


def require_agreement(targets: Sequence[str], place: Path) -> None:
    if not targets or os.environ.get(AGREED) == "1":
        return
    if not _ask.get()(f"{place} names code of its own: {listing(targets)}. Run that code?"):
        raise UserError(
            f"{place} names code of its own: {listing(targets)}. Nothing was run. If you trust it, "
            f"pass --yes to the command, or yes=True to illposed.load, or set {AGREED}=1."
        )


@contextmanager
def own_code(folder: Path, targets: Sequence[str]) -> Iterator[None]:
    """Within the block, `targets` are imported from the copy in a model's folder, whatever else has those names.

    A model that was saved from Python has no copy. Its code comes from what is installed, or the working folder.
    """
    copy = (folder / CODE).absolute()
    if not targets or copy in _active.get():
        yield
        return
    require_agreement(targets, folder)
    with set_within(_active, _active.get() | {copy}), _importing_from(copy):
        yield


@contextmanager
def _importing_from(copy: Path) -> Iterator[None]:
    if not copy.is_dir():
        yield
        return
    names, key = {entry.name.partition(".")[0] for entry in copy.iterdir()}, (copy, copy.stat().st_mtime)
    others, wrote_bytecode = _take_modules(names), sys.dont_write_bytecode
    sys.modules.update(_imported.get(key, {}))
    sys.path.insert(0, str(copy))
    sys.dont_write_bytecode = True  # a record is only ever read
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        sys.path.remove(str(copy))
        _imported[key] = _take_modules(names)
        sys.modules.update(others)


def _take_modules(packages: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}
