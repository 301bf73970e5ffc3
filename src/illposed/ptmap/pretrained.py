"""Backbones by name: timm's, a Hugging Face repository such as facebook/dinov2-small, or a run that trained one."""

import inspect
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from illposed.core.errors import UserError, suggestion
from illposed.core.files import read_json
from illposed.core.places import located, outputs_root
from illposed.core.saved import WEIGHTS, load_weights, read_manifest

LARGEST_DEFAULT = 224  # pixels. DINOv2's own 518 costs five times as much.


class Backbone(NamedTuple):
    features: Callable[[Any], Any]  # from (images, 3, size, size) to (images, width)
    settings: dict[str, Any]  # for timm's transform


def _is_timm(name: str) -> bool:
    return "/" not in name.removeprefix("timm/")


def trained_weights(name: str) -> Path | None:
    """If the name is a run's folder, its name, or the start of its id."""
    if (located(name) / "model").is_dir():
        runs = [located(name)]
    elif named := _backbones_called(name):
        runs = named[-1:]
    elif re.fullmatch("[0-9a-f]{4,}", name):
        runs = list((outputs_root() / "runs").glob(f"{name}*"))
    else:
        return None
    if (
        len(runs) != 1
        or not (runs[0] / "result.json").exists()
        or read_manifest(runs[0] / "model").get("kind") != "backbone"
    ):
        raise UserError(f"{name} is not one finished run of a backbone. `illposed runs` lists them.")
    return runs[0] / "model" / WEIGHTS


def _backbones_called(name: str) -> list[Path]:
    """The last to get the name comes last."""
    models = (
        file for file in outputs_root().glob("runs/*/model/manifest.json") if (file.parents[1] / "names.json").exists()
    )
    given = {
        file.parents[1]: read_json(file.parents[1] / "names.json")
        for file in models
        if read_json(file).get("kind") == "backbone"
    }
    return sorted((run for run, names in given.items() if name in names), key=lambda run: given[run][name])


def described(name: str) -> str:
    if weights := trained_weights(name):
        steps = read_manifest(weights.parent)["steps"]
        return f"Pretrained backbone: run {weights.parents[1].name}, for {steps:,} steps on base classes alone"
    return f"Pretrained backbone: {name}, which may have seen these classes"


def weights_file(name: str) -> Path:
    """Safetensors only: the libraries would fall back on a pickle."""
    if weights := trained_weights(name):
        return weights
    if not _is_timm(name):
        return _downloaded(name, "model.safetensors")
    import timm

    name, known = name.removeprefix("timm/"), timm.list_pretrained()
    if name not in known and name not in timm.list_models():
        raise UserError(f"timm has no backbone {name!r}. {suggestion(name, known)}")
    published = timm.get_pretrained_cfg(name)
    if not (published and published.hf_hub_id):
        raise UserError(f"timm has no weights for {name!r} on Hugging Face. Choose from timm.list_pretrained().")
    return _downloaded(published.hf_hub_id, "model.safetensors")


def _downloaded(repository: str, file: str) -> Path:
    """The hub is not asked about a file that is here already."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
    except Exception as error:
        raise UserError(
            f"{file} of {repository} could not be downloaded: {str(error).partition(chr(10))[0]}\n"
            "Check the name, and try again with a connection."
        ) from error


def load(name: str, size: int | None, device: str) -> Backbone:
    if weights := trained_weights(name):
        return _from_run(weights.parent, device)
    return _from_timm(name.removeprefix("timm/"), size, device) if _is_timm(name) else _from_hub(name, size, device)


def _settings(size: int, **published: Any) -> dict[str, Any]:
    return {"interpolation": "bicubic", **published, "input_size": (3, size, size), "crop_pct": 1.0}


def _from_run(folder: Path, device: str) -> Backbone:
    """At the size that it was trained at."""
    from illposed.ptmap.resnets import ResNet

    manifest = read_manifest(folder)
    network, size = ResNet(manifest["config"]["architecture"], manifest["config"]["width"]), manifest["image_size"]
    load_weights(network, folder)
    return Backbone(network.to(device).eval(), _settings(size, mean=(0, 0, 0), std=(1, 1, 1)))


def _from_timm(name: str, size: int | None, device: str) -> Backbone:
    import timm

    weights, published = str(weights_file(name)), timm.get_pretrained_cfg(name)
    assert published
    size = size or min(published.input_size[-1], LARGEST_DEFAULT)
    resized: dict[str, Any] = {"img_size": size} if published.fixed_input_size else {}
    overlay = {"file": weights, "custom_load": False}
    network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **resized)
    return Backbone(network.to(device).eval(), _settings(size, **timm.data.resolve_model_data_config(network)))


def _from_hub(name: str, size: int | None, device: str) -> Backbone:
    """The mean of the last maps, the class token or, failing both, the model's own pooling."""
    folder = _downloaded(name, "config.json").parent
    weights_file(name)
    processor = json.loads(_downloaded(name, "preprocessor_config.json").read_text(encoding="utf-8"))
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network = transformers.AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
        colours = {"mean": processor["image_mean"], "std": processor["image_std"]}
    except (ValueError, KeyError) as error:
        raise UserError(f"{name} is no image model that transformers itself can build. Choose another.") from error
    network = getattr(network, "vision_model", network).to(device).eval()
    takes_any_size = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters

    def features(images: Any) -> Any:
        output = network(images, **{"interpolate_pos_encoding": True} if takes_any_size else {})
        last = output.last_hidden_state
        if last.ndim == 4:
            return last.mean((2, 3))
        return last[:, 0] if hasattr(getattr(network, "embeddings", None), "cls_token") else output.pooler_output

    return Backbone(features, _settings(size or LARGEST_DEFAULT, **colours))
