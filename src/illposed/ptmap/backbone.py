"""Features of a class-folder tree, from a pretrained timm model."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from PIL import Image

from illposed.core import images
from illposed.core.errors import UserError, suggestion
from illposed.core.files import replacing
from illposed.core.hashing import digest_of, file_digest
from illposed.core.images import find_images, read_rgb
from illposed.core.places import outputs_root
from illposed.core.progress import progress
from illposed.ptmap.features import Labelled

BATCH = 32


def read_class_folders(root: Path, backbone: str, size: int | None) -> Labelled:
    """An image's class is the path of its folder below the root, at any depth."""
    files = find_images(root)
    if loose := [file for file in files if root in (file, file.parent)]:
        raise UserError(f"{loose[0]} is in no class folder. Put the images of each class in a subfolder of their own.")
    labels = np.array([file.parent.relative_to(root).as_posix() for file in files])
    items = [file_digest(file) for file in files]
    return Labelled(str(root), items, labels, partial(_cached, digest_of(items), files, backbone, size))


def _cached(digest: str, files: list[Path], backbone: str, size: int | None, device: str) -> np.ndarray:
    """By the content of the images, the weights and the code, so that a sweep extracts once."""
    makers = [file_digest(file) for file in (weights_file(backbone), Path(__file__), Path(images.__file__))]
    file = (
        outputs_root()
        / "cache"
        / "features"
        / f"{digest_of([digest, backbone, size, device.partition(':')[0], makers])}.npy"
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            with replacing(file) as draft:
                np.save(draft, extract(files, backbone, size, device))
    return np.load(file)


def extract(files: list[Path], backbone: str, size: int | None, device: str) -> np.ndarray:
    import torch
    from timm.data import create_transform, resolve_model_data_config

    network = load_backbone(backbone, size).to(device).eval()
    settings = (
        resolve_model_data_config(network) | {"crop_pct": 1.0} | ({"input_size": (3, size, size)} if size else {})
    )
    prepare = create_transform(**settings)
    batches = []
    with torch.inference_mode():
        for start in progress(range(0, len(files), BATCH), "features"):
            batch = torch.stack([prepare(Image.fromarray(read_rgb(file))) for file in files[start : start + BATCH]])
            batches.append(network(batch.to(device, memory_format=torch.channels_last)).float().cpu())
    return torch.cat(batches).numpy()


def weights_file(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import timm
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    known = timm.list_pretrained()
    if name not in known and name not in timm.list_models():
        raise UserError(f"timm has no backbone {name!r}. {suggestion(name, known)}")
    published = timm.get_pretrained_cfg(name)
    if not (published and published.hf_hub_id):
        raise UserError(f"timm has no weights for {name!r} on Hugging Face. Choose from timm.list_pretrained().")
    where = published.hf_hub_id, "model.safetensors"
    try:
        # timm would ask the hub on every load, and fall back on a pickle.
        weights = try_to_load_from_cache(*where)
        weights = weights if isinstance(weights, str) else hf_hub_download(*where)
    except Exception as error:
        raise UserError(
            f"The weights of {name} could not be downloaded: {error}\nTry again with a connection."
        ) from error
    return Path(weights)


def load_backbone(name: str, size: int | None) -> Any:
    import timm

    weights, published = str(weights_file(name)), timm.get_pretrained_cfg(name)
    resized: dict[str, Any] = {"img_size": size} if size and published and published.fixed_input_size else {}
    overlay = {"file": weights, "custom_load": False}
    return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **resized)
