"""What a Python file does, apart from its comments, docstrings and formatting; and what it imports."""

import ast
import hashlib
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from illposed.core.errors import UserError
from illposed.core.io.files import read_json, write_json
from illposed.core.io.hashing import digest_of
from illposed.core.io.places import cache_root

OWN_VERSION = digest_of(Path(__file__).read_text(encoding="utf-8"))


class Analysis(NamedTuple):
    digest: str
    imports: list[str]  # anywhere in the file. A relative one starts with its dots


_analyses: dict[str, Analysis] = {}  # by the hash of a file's bytes
_stored: dict[Path, set[str]] = {}  # which of them each cache holds


def analyse(contents: list[bytes]) -> list[Analysis]:
    """Remembered in the cache, since parsing all of a method would take a third of a repeated command's time."""
    memory = cache_root() / "source" / f"{OWN_VERSION}.json"
    if memory not in _stored:
        _stored[memory] = set()
        with suppress(OSError, UserError):
            remembered = read_json(memory)
            _analyses.update({key: Analysis(*each) for key, each in remembered.items()})
            _stored[memory] = set(remembered)
    keys = [hashlib.sha256(content).hexdigest() for content in contents]
    for key, content in zip(keys, contents, strict=True):
        if key not in _analyses:
            _analyses[key] = _analysis(content) or Analysis(key, [])
    if not _stored[memory].issuperset(keys):
        _stored[memory] = set(_analyses)
        with suppress(OSError):
            write_json(memory, _analyses)
    return [_analyses[key] for key in keys]


def _analysis(content: bytes) -> Analysis | None:
    """None for what is not Python, such as a compiled extension."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
    except (SyntaxError, ValueError):
        return None
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):  # each name may be a module
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            imports += [parent + alias.name for alias in node.names]
    return Analysis(hashlib.sha256(repr(_plain(tree)).encode()).hexdigest(), list(dict.fromkeys(imports)))


def _plain(node: Any) -> Any:
    """The tree as lists. Empty fields are left out, since each release of Python adds some."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = ((name, _plain(value)) for name, value in ast.iter_fields(node) if value is not None)
        return type(node).__name__, [(name, value) for name, value in fields if value != []]
    return [_plain(each) for each in node if not _is_prose(each)] if isinstance(node, list) else node


def _is_prose(node: Any) -> bool:
    """A docstring, or the `pass` that stands in for one."""
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
    return is_text or isinstance(node, ast.Pass)
