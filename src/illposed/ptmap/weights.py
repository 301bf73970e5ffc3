"""Where a backbone's weights are: with timm, in a Hugging Face repository, or in a run that trained one.

A name can be given to other weights later, so it is looked up once, and all that follows goes by content. Nothing here
imports PyTorch, so that a repeated command is answered at once.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, suggestion
from illposed.core.io.files import read_json, write_json
from illposed.core.io.hashing import digest_of, file_digest
from illposed.core.io.places import cache_root, located, outputs_root
from illposed.core.saved import WEIGHTS, read_manifest

HUB_WEIGHTS = "model.safetensors"  # and nothing else: the libraries would fall back on a pickle
HUB_SETTINGS = {"backbone_config": "config.json", "backbone_processor": "preprocessor_config.json"}


@dataclass(frozen=True)
class Weights:
    name: str
    kind: Literal["run", "timm", "hub"]
    file: Path

    @property
    def files(self) -> dict[str, Path]:
        """All that decide the features, under the keys by which they join a run's id."""
        settings = {key: self.file.with_name(name) for key, name in HUB_SETTINGS.items()} if self.kind == "hub" else {}
        return {"backbone": self.file, **settings}

    @property
    def caveat(self) -> Caveat:
        if self.kind != "run":
            return Caveat("pretrained", f"Pretrained backbone: {self.name}, which may have seen these classes")
        steps = read_manifest(self.file.parent)["steps"]
        return Caveat("pretrained", f"Pretrained backbone: run {self.file.parents[1].name}, for {steps:,} steps")


def find_weights(name: str) -> Weights:
    """Downloads what is not here yet."""
    if run := _run_called(name):
        return Weights(name, "run", run / "model" / WEIGHTS)
    if "/" not in (short := name.removeprefix("timm/")):
        return Weights(short, "timm", _downloaded(_timm_repository(short), HUB_WEIGHTS))
    file = _downloaded(name, HUB_WEIGHTS)
    for settings in HUB_SETTINGS.values():
        if not file.with_name(settings).exists():
            _downloaded(name, settings, revision=file.parent.name)
    return Weights(name, "hub", file)


def recorded_weights(name: str, digest: str, runs: Iterable[Path] = ()) -> Weights:
    """Those that had this name and digest when a run was made. They may lie in further folders of `runs`."""
    for folder in (*runs, outputs_root() / "runs"):
        for manifest in folder.glob("*/model/manifest.json"):
            with suppress(UserError, OSError):
                if read_json(manifest).get("kind") == "backbone" and file_digest(manifest.with_name(WEIGHTS)) == digest:
                    return Weights(str(manifest.parents[1]), "run", manifest.with_name(WEIGHTS))
    try:
        current = find_weights(name)
    except UserError as error:
        raise UserError(f"That run's backbone, {name}, cannot be found. {error}") from error
    revisions = [] if current.kind == "run" else current.file.parents[1].glob(f"*/{HUB_WEIGHTS}")
    if file := next((each for each in (current.file, *revisions) if file_digest(each) == digest), None):
        return replace(current, file=file)
    raise UserError(
        f"That run was made with other weights than {name} has now, and they are gone. Restore them, or run it again."
    )


def _run_called(name: str) -> Path | None:
    """If the name is a run's folder, its name, or the start of its id."""
    if (located(name) / "model").is_dir():
        runs = [located(name)]
    elif named := _backbones_called(name):
        runs = named[-1:]
    elif re.fullmatch("[0-9a-f]{4,}", name):
        runs = list((outputs_root() / "runs").glob(f"{name}*"))
    else:
        return None
    is_finished = len(runs) == 1 and (runs[0] / "result.json").exists()
    if not is_finished or read_manifest(runs[0] / "model").get("kind") != "backbone":
        raise UserError(f"{name} is not one finished run of a backbone. `illposed runs` lists them.")
    return runs[0]


def _backbones_called(name: str) -> list[Path]:
    """The last to get the name comes last."""
    given = {
        file.parent: names[name]
        for file in outputs_root().glob("runs/*/names.json")
        if name in (names := read_json(file)) and (file.parent / "result.json").exists()
    }
    backbones = (run for run in given if read_manifest(run / "model").get("kind") == "backbone")
    return sorted(backbones, key=given.__getitem__)


def _timm_repository(name: str) -> str:
    """Remembered, since timm takes seconds to import."""
    memory = cache_root() / "backbones" / f"{digest_of([name, version('timm')])}.json"
    if memory.exists():
        return read_json(memory)
    import timm

    if name not in (known := timm.list_pretrained()) and name not in timm.list_models():
        raise UserError(f"timm has no backbone {name!r}. {suggestion(name, known)}")
    published = timm.get_pretrained_cfg(name)
    if not (published and published.hf_hub_id):
        raise UserError(f"timm has no weights for {name!r} on Hugging Face. Choose from timm.list_pretrained().")
    with suppress(OSError):
        write_json(memory, published.hf_hub_id)
    return published.hf_hub_id


def _downloaded(repository: str, file: str, revision: str | None = None) -> Path:
    """The hub is not asked about a file that is here already."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, file, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file, revision=revision))
    except Exception as error:
        raise UserError(
            f"{file} of {repository} could not be downloaded: {str(error).partition(chr(10))[0]}\n"
            "Check the name, and try again with a connection."
        ) from error
