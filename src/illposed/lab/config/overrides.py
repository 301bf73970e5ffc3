"""Between the command line and Hydra: quoting what its grammar would refuse, and explaining its refusals."""

import itertools
import re
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from illposed.core.errors import UserError, suggestion
from illposed.core.io.places import CONF, located
from illposed.lab.records.run import flatten, read_yaml

OPTIONS_WITH_VALUES = {
    "-c",
    "--cfg",
    "-p",
    "--package",
    "-cp",
    "--config-path",
    "-cn",
    "--config-name",
    "-cd",
    "--config-dir",
}
FREE_TEXT = re.compile(
    r"(?P<key>\+{0,2}(?:name|tracking\.experiment|[\w.]+[._]path|"
    r"data\.(?:group|split|targets|features|signed|backbone|sensor)))=(?P<value>[^'\"].*)"
)
IS_TEXT = re.compile(r"[+]*(?:name|data\.backbone)=[0-9.eE_+-]+$")  # an id such as 12e4, which looks like a number


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def protect(argument: str, multirun: bool) -> str:
    """Quote paths and names, in which Hydra would refuse `=`, brackets and most alphabets, and drop a backslash."""
    if argument.startswith(("search.", "table.")):
        return f"++{argument}"  # their files need not spell out every key; their schemas catch what is misspelt
    match = FREE_TEXT.fullmatch(argument)
    if not match or match["value"] == "null" or "${" in match["value"]:
        return argument
    key, value = match["key"], match["value"]
    if key.endswith(("targets", "features", "signed")) and value.startswith("["):
        if re.search(r"['\"]|\],\[", value) or not value.endswith("]"):
            return argument
        return f"{key}=[{','.join(quote(name.strip()) for name in value[1:-1].split(',') if name.strip())}]"
    is_sweep = multirun and not located(value).exists()
    if is_sweep and ("'" in value or '"' in value):
        return argument
    return f"{key}={','.join(map(quote, value.split(',') if is_sweep else [value]))}"


def split_options(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Hydra's options with their values, and the other words. Hydra refuses overrides that an option interrupts."""
    options: list[str] = []
    words: list[str] = []
    for before, word in itertools.pairwise(["", *arguments]):
        is_value = before in OPTIONS_WITH_VALUES or (before in ("-i", "--info") and "=" not in word)
        (options if word.startswith("-") or is_value else words).append(word)
    return options, words


def config_folder(arguments: list[str]) -> Path | None:
    words = [word for each in arguments for word in (each.split("=", 1) if each.startswith("-") else [each])]
    return next((Path(word) for flag, word in itertools.pairwise(words) if flag in ("--config-dir", "-cd")), None)


def refuse_shadowing(arguments: list[str]) -> None:
    """Hydra would silently prefer the built-in file."""
    if (folder := config_folder(arguments)) and folder.resolve() != CONF.resolve():
        for name in (file.relative_to(CONF) for file in CONF.glob("*/**/*.yaml")):
            if (folder / name).exists():
                raise UserError(
                    f"{folder / name} has the name of a built-in config, which would be used in its place. Rename it."
                )


def plain_config(config: DictConfig) -> dict[str, Any]:
    """Where OmegaConf stops."""
    if missing := sorted(OmegaConf.missing_keys(config)):
        raise UserError(f"This config needs {' and '.join(f'{key}=...' for key in missing)} on the command line.")
    return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]


def unknown_key(key: str, config: DictConfig) -> UserError:
    keys = [each for each in flatten(OmegaConf.to_container(config)) if not each.startswith("hydra.")]  # type: ignore[arg-type]
    if "model" not in config and key.startswith(("model.", "data.")):
        return UserError(f"Choose an experiment before setting {key}, as in: illposed run experiment=mdn")
    groups = [folder.name for folder in CONF.iterdir() if folder.is_dir()]
    if holders := _choices_with(key):
        return UserError(f"There is no key {key} in this config. It comes with {' or '.join(holders)}.")
    same_ending = [each for each in keys if each.endswith(f".{key.rpartition('.')[2]}")]
    hint = f"Did you mean {' or '.join(same_ending)}?" if same_ending else suggestion(key, keys + groups)
    return UserError(f"There is no key {key}. {hint}")


def _choices_with(key: str) -> list[str]:
    group, _, name = key.partition(".")
    files = sorted((CONF / group).rglob("*.yaml")) if group in ("data", "model", "search") else []
    return [f"{group}={_choice(file, CONF / group)}" for file in files if name in read_yaml(file)]


def _choice(file: Path, group: Path) -> str:
    return file.relative_to(group).with_suffix("").as_posix()


def choices(group: str, folder: Path = CONF) -> list[str]:
    return [_choice(file, folder / group) for file in sorted((folder / group).rglob("*.yaml"))]


def explain(error: HydraException | OmegaConfBaseException) -> UserError:
    message, cause = str(error), error.__cause__
    if isinstance(error, OverrideParseException):
        return UserError(
            f"{error.override} is not an override that Hydra can read. Write key=value, or key=\"'a value'\" in quotes."
        )
    if isinstance(error, MissingConfigException) and (path := error.missing_cfg_file):
        group, _, choice = path.partition("/")
        if (CONF / group).is_dir() and group != "hydra":
            return UserError(f"There is no {group} called {choice}. {suggestion(choice, choices(group))}")
    refused = re.match(r"Could not override '([^']+)'", message)
    if refused and isinstance(cause, OmegaConfBaseException) and cause.parent_node is not None:
        return unknown_key(refused[1], cause.parent_node._get_root())
    return UserError(message.partition("Config search path:")[0].strip())
