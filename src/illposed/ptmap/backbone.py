"""Features of a class-folder tree, from a pretrained timm model."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from illposed.core.errors import UserError, suggestion
from illposed.core.images import find_images, read_rgb
from illposed.core.progress import progress
from illposed.ptmap.features import Labelled

BATCH = 32


def read_class_folders(root: Path, backbone: str, size: int | None) -> Labelled:
    """An image's class is the path of its folder below the root, at any depth."""
    files = find_images(root)
    if loose := [file for file in files if root in (file, file.parent)]:
        raise UserError(f"{loose[0]} is in no class folder. Put the images of each class in a subfolder of their own.")
    labels = np.array([file.parent.relative_to(root).as_posix() for file in files])
    return Labelled(str(root), labels, partial(extract, files, backbone, size))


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
            images = torch.stack([prepare(Image.fromarray(read_rgb(file))) for file in files[start : start + BATCH]])
            batches.append(network(images.to(device, memory_format=torch.channels_last)).float().cpu())
    return torch.cat(batches).numpy()


def load_backbone(name: str, size: int | None) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import timm
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    known = timm.list_pretrained()
    if name not in known and name not in timm.list_models():
        raise UserError(f"timm has no backbone {name!r}. {suggestion(name, known)}")
    published = timm.get_pretrained_cfg(name)
    if not published.hf_hub_id:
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
    resized = {"img_size": size} if size and published.fixed_input_size else {}
    overlay = {"file": weights, "custom_load": False}
    return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **resized)
