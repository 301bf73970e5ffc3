"""The user's own classes and functions, as a config names them: by an import path, with any arguments."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import core_schema

from illposed.core.errors import UserError, listing, suggestion

CODE_FOLDERS = "ILLPOSED_CODE_FOLDERS"  # where else to look for the user's code. A sweep's workers inherit it
FROM_MANIFEST = {"saved": True}  # a context for validation: the code lies with a saved model, and is not looked for yet


def is_import_path(text: object) -> bool:
    return isinstance(text, str) and "." in text and all(word.isidentifier() for word in text.split("."))


def check_findable(target: str) -> None:
    """Makes sure that the top-level module exists, installed or in the working folder, without importing it."""
    if not is_import_path(target):
        raise UserError(f"{target} is no import path. Write module.Name, as mine.Net for the class Net in mine.py.")
    top = target.partition(".")[0]
    if top in sys.modules or importlib.util.find_spec(top):
        return
    folders = [str(Path.cwd()), *filter(None, os.environ.get(CODE_FOLDERS, "").split(os.pathsep))]
    sys.path.extend(folder for folder in dict.fromkeys(folders) if folder not in sys.path)
    importlib.invalidate_caches()  # the file may have been written a moment ago, as from a notebook
    if importlib.util.find_spec(top) is None:
        raise UserError(f"{target} cannot be imported: there is no {top}.py in {Path.cwd()}, and no such package.")


def locate(target: str) -> Any:
    """Imports what a dotted path names. An error inside the user's module reaches them with its traceback."""
    check_findable(target)
    path, *names = target.split(".")
    found = importlib.import_module(path)
    for name in names:
        if not hasattr(found, name) and hasattr(found, "__path__") and importlib.util.find_spec(f"{path}.{name}"):
            importlib.import_module(f"{path}.{name}")
        if not hasattr(found, name):
            known = [each for each, value in vars(found).items() if callable(value) and not each.startswith("_")]
            raise UserError(f"{target} cannot be imported: {path} has no {name}. {suggestion(name, known)}")
        found, path = getattr(found, name), f"{path}.{name}"
    return found


@dataclass(frozen=True)
class Part:
    """A class or a function that is imported only when it is used, so that checking a config needs no PyTorch."""

    target: str
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, value: Any) -> Part:
        """From an import path, a node with `_target_`, or a class or function that has an import path."""
        if isinstance(value, Part):
            return value
        if isinstance(value, functools.partial) and not value.args:
            return cls(cls.of(value.func).target, value.keywords)
        if callable(value) and hasattr(value, "__qualname__"):
            value = f"{value.__module__}.{value.__qualname__}"
        node = dict(value) if isinstance(value, Mapping) else {"_target_": value}
        if not isinstance(target := node.pop("_target_", None), str):
            raise UserError("Give an import path such as mine.Net, or a node that has one as its _target_.")
        return cls(target, {key: value for key, value in node.items() if key not in ("_partial_", "_convert_")})

    def node(self) -> dict[str, Any]:
        return {"_target_": self.target, **self.arguments}

    def __call__(self, *positional: Any, **defaults: Any) -> Any:
        """Calls it. Those `defaults` that it has a parameter for are passed too, unless the config gives them."""
        maker = locate(self.target)
        accepted = _parameters(maker)
        keywords = {key: value for key, value in defaults.items() if key in accepted} | self._keywords()
        _check_call(self.target, maker, positional, keywords)
        return maker(*positional, **keywords)

    def make(self, kind: type, **defaults: Any) -> Any:
        """Calls it, and makes sure that the result is of this kind."""
        if not isinstance(made := self(**defaults), kind):
            library = kind.__module__.partition(".")[0]
            raise UserError(f"{self.target} stands where a {kind.__name__} of {library} is needed, and is none.")
        return made

    def function(self) -> Callable[..., Any]:
        """For a loss or a metric: an instance of the class, or the function with its arguments bound."""
        found = locate(self.target)
        if inspect.isclass(found):
            return self()
        _check_call(self.target, found, None, keywords := self._keywords())
        return functools.partial(found, **keywords)

    def _keywords(self) -> dict[str, Any]:
        return {key: built(value) for key, value in self.arguments.items()}


class PartOr:
    """Marks a schema's field as a `Part`, or one of some built-in values: `Annotated[Part | None, PartOr(None)]`."""

    def __init__(self, *built_in: Any) -> None:
        self.built_in = built_in

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        dump = core_schema.plain_serializer_function_ser_schema(
            lambda value: value.node() if isinstance(value, Part) else value
        )
        return core_schema.with_info_plain_validator_function(self._read, serialization=dump)

    def _read(self, value: Any, info: core_schema.ValidationInfo) -> Any:
        if value in self.built_in:
            return value
        names = [each for each in self.built_in if isinstance(each, str)]
        if names and isinstance(value, str) and not is_import_path(value):
            raise UserError(
                f"{value} is neither built in nor an import path such as mine.Net. {suggestion(value, names)}"
            )
        part = Part.of(value)
        for target in targets_in(part.node()) if info.context != FROM_MANIFEST else ():
            check_findable(target)
        return part


def targets_in(value: Any) -> Iterator[str]:
    """Every `_target_` in a config that has been dumped to dictionaries and lists."""
    if isinstance(value, Mapping):
        if value.get("_target_") is not None:
            yield str(value["_target_"])
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from targets_in(each)


def code_named_in(value: Any) -> Iterator[str]:
    """All that an unchecked config could import: each `_target_`, and any text that leads to a module that exists."""
    if isinstance(value, Mapping):
        yield from targets_in({"_target_": value.get("_target_")})
        value = [each for key, each in value.items() if key != "_target_"]
    if isinstance(value, list):
        for each in value:
            yield from code_named_in(each)
    elif is_import_path(value):
        with suppress(UserError, ValueError):
            check_findable(value)
            yield value


class _Keys(dict[str, Any]):
    """A dictionary whose keys are attributes too, for a class that expects one of Hydra's configs."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def built(value: Any) -> Any:
    """An argument, with each node inside it made into its object, as Hydra's `instantiate` would."""
    if isinstance(value, list):
        return [built(each) for each in value]
    if not isinstance(value, dict):
        return value
    if "_target_" not in value:
        return _Keys({key: built(each) for key, each in value.items()})
    part = Part.of(value)
    return functools.partial(locate(part.target), **part._keywords()) if value.get("_partial_") else part()


def _parameters(maker: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(maker).parameters
    except (TypeError, ValueError):  # compiled code need not have a signature
        return {}


def _check_call(target: str, maker: Any, positional: tuple[Any, ...] | None, keywords: dict[str, Any]) -> None:
    """A misspelt or missing argument is a mistake in the config. With `positional` None, only spelling is checked."""
    if not callable(maker):
        raise UserError(f"{target} is neither a class nor a function.")
    if not (parameters := _parameters(maker)):
        return
    signature = inspect.signature(maker)
    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    if not takes_any and (unknown := [key for key in keywords if key not in parameters]):
        raise UserError(f"{target} has no argument {unknown[0]}. {suggestion(unknown[0], parameters)}")
    if positional is not None:
        try:
            signature.bind(*positional, **keywords)
        except TypeError as error:
            given = f"{len(positional)} arguments by position and {listing(keywords) or 'none'} by name"
            raise UserError(f"{target}({listing(parameters)}) cannot be called with {given}: {error}.") from None
