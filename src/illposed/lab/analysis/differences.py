"""What sets runs apart."""

import json
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

from illposed.lab.records.identity import config_key, deciding_keys
from illposed.lab.records.run import Run, flatten


def spell(value: Any) -> str:
    """As it is typed in an override."""
    if isinstance(value, list):
        return f"[{','.join(map(spell, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def settings(run: Run) -> dict[str, str]:
    """Everything that decided the run, as text. An input is its file name and the start of its digest."""
    config, origin = run.config, run.provenance
    flat = flatten(config)
    names = {key: PureWindowsPath(str(flat.get(config_key(key)) or "")).name for key in origin["data"]}
    inputs = {key: f"{names[key]}#{digest[:6]}" for key, digest in origin["data"].items()}
    keys = deciding_keys(config, inputs) | {key: origin["hardware"][key] for key in ("device", "precision")}
    keys |= {key: value.rpartition(".")[2] for key, value in keys.items() if key.endswith("_target_")}
    keys |= {f"code.{name}": digest[:6] for name, digest in origin["source"].items()}
    return {key: spell(value) for key, value in keys.items()}


def differing(each: Sequence[dict[str, str]]) -> list[dict[str, str]]:
    """For each, its keys that another has with another value. A key that only one kind of model has is no news."""
    values: dict[str, set[str]] = {}
    for keys in each:
        for key, value in keys.items():
            values.setdefault(key, set()).add(value)
    return [{key: value for key, value in keys.items() if len(values[key]) > 1} for keys in each]


def as_overrides(keys: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in keys.items())
