"""The files and folders that are given to the user's own classes, whose content must join a run's id.

No schema says which arguments are paths. So text counts as one if it names something that exists, and its key does not
say that the class will write there.
"""

import ast
import functools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from illposed.core.io.files import visible_files
from illposed.core.io.places import located, real
from illposed.core.parts import Part
from illposed.lab.config.job import Job
from illposed.lab.records.run import flatten
from illposed.lab.records.source import content_of
from illposed.lab.records.user_code import modules_behind

FOLDER_KEY = re.compile("path|dir|root|folder|data|images")  # without one, a word such as `train` is no folder
DOWNLOAD_KEY = re.compile("(path|dir|root|folder)$")
OUTPUT_FILE_KEY = re.compile(r"(^|_)(out|output|save|log)s?(_|$)")
OUTPUT_FOLDER_KEY = re.compile(
    r"(^|_)(out|output|save|log|cache|tmp)s?(_|$)|logdir|dirpath|checkpoint_dir|default_root"
)


def files_in_arguments(job: Job) -> dict[str, tuple[Path, list[Path]]]:
    """Each such place with its files, by the key under which a record lists it."""
    if job.is_plain:
        _download_first(json.dumps(job.resolved()["data"]))
    found = {key.removeprefix("data."): _input_at(key, text) for key, text in _arguments(job)}
    return {key: (path, visible_files(path)) for key, path in found.items() if path}


def _arguments(job: Job) -> Iterator[tuple[str, Any]]:
    """The keys below any `_target_` that names no schema. An evaluated model has its own files among the inputs."""
    config = job.resolved()
    groups = ["data", "metrics", "callbacks", *([] if job.evaluates else ["model"])]
    keys = flatten({group: config.get(group, {}) for group in groups})
    nodes = [key.removesuffix("._target_") for key in keys if key.endswith("._target_")]
    parts = tuple(f"{node}." for node in nodes if node not in job.targets)
    for part in parts:
        keys = {part + name: text for name, text in _default_texts(keys[f"{part}_target_"]).items()} | keys
    for key, value in keys.items():
        if key.startswith(parts) and not key.endswith("_target_"):
            yield from (
                ((f"{key}[{at}]", each) for at, each in enumerate(value)) if isinstance(value, list) else [(key, value)]
            )


def _default_texts(target: str | None) -> dict[str, str]:
    """Defaults such as `data_dir="./data"` of a class in the user's file, which is read and not imported."""
    modules = list(modules_behind(target, frozenset())) if target else []
    return _defaults_in(content_of(modules[-1][1]), str(target).rpartition(".")[2]) if modules else {}


@functools.cache
def _defaults_in(source: bytes, name: str) -> dict[str, str]:
    try:
        classes = [each for each in ast.parse(source).body if isinstance(each, ast.ClassDef)]
    except (SyntaxError, ValueError):  # its import will say so
        return {}
    found: dict[str, str] = {}
    for own in (each for each in classes if each.name == name):
        for base in (each.id for each in own.bases if isinstance(each, ast.Name) and each.id != name):
            found |= _defaults_in(source, base)
        for init in (each.args for each in own.body if isinstance(each, ast.FunctionDef) and each.name == "__init__"):
            pairs = [
                *zip(init.args[::-1], init.defaults[::-1], strict=False),
                *zip(init.kwonlyargs, init.kw_defaults, strict=True),
            ]
            found |= {
                key.arg: each.value
                for key, each in pairs
                if isinstance(each, ast.Constant) and isinstance(each.value, str)
            }
    return found


def _input_at(key: str, text: Any) -> Path | None:
    # Unlike pathlib's, this `exists` does not raise at text that is too long for a name.
    if not (isinstance(text, str) and text and os.path.exists(path := located(text))):  # noqa: PTH110
        return None
    name = key.rpartition(".")[2]
    if path.is_file():
        return None if OUTPUT_FILE_KEY.search(name) else path
    is_meant = ("/" in text or os.sep in text or FOLDER_KEY.search(name)) and not OUTPUT_FOLDER_KEY.search(name)
    holds_the_project = real(Path.cwd()).is_relative_to(real(path))
    return path if path.is_dir() and is_meant and not holds_the_project else None


@functools.cache
def _download_first(data_node: str) -> None:
    """A data module may fill a missing or empty folder in `prepare_data`. Every run must see it full."""
    node = json.loads(data_node)
    keys = _default_texts(node["_target_"]) | node
    folders = [located(text) for key, text in keys.items() if isinstance(text, str) and DOWNLOAD_KEY.search(key)]
    if any(not each.exists() or (each.is_dir() and not any(each.iterdir())) for each in folders):
        getattr(Part.of(node)(), "prepare_data", lambda: None)()
