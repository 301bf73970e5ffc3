"""Networks of the user's own: checking what they return, and telling when their features may have changed."""

import ast
import hashlib
import importlib.util
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities.seed import isolate_rng
from torch import Tensor, nn

from illposed.core.errors import UserError
from illposed.core.io.hashing import digest_of, file_digest
from illposed.core.own_code import asking, own_code
from illposed.core.parts import Part, locate, targets_in
from illposed.ptmap.backbones.weights import OwnBackbone

SIGNATURE_LENGTH = 16


def features_from(network: Callable[[Tensor], Any], images: Tensor, name: str) -> Tensor:
    """Calls a network of the user's, and refuses anything but (images, features)."""
    found = network(images.contiguous())  # a network that calls `view` would fail on another layout
    found = torch.from_numpy(found) if isinstance(found, np.ndarray) else found
    if not (isinstance(found, Tensor) and found.ndim == 2 and len(found) == len(images)):
        returned = f"the shape {tuple(found.shape)}" if isinstance(found, Tensor) else type(found).__name__
        raise UserError(
            f"{name} must turn images {tuple(images.shape)} into features of the shape ({len(images)}, width), and "
            f"returned {returned}. Pool or flatten its last maps, as with x.mean((2, 3))."
        )
    return found


def trainable_network(part: Part, size: int) -> nn.Module:
    """Makes `model.network`. It is told `in_channels` and `image_size` if it has parameters of those names."""
    return part.make(nn.Module, in_channels=3, image_size=size)


@contextmanager
def agreed_code(folder: Path | None, targets: Sequence[str]) -> Iterator[None]:
    """Enters a saved model's code again, once the user has agreed to it: a method may import a helper as it runs."""
    with asking(lambda question: True), own_code(folder or Path(), targets if folder else ()):
        yield


class ReadyNetwork:
    """The user's `data.backbone`, built, and tried on some fixed images.

    `digest` changes with its arguments, with the modules that it imports and with its output on those images, which
    follows all that no import shows, such as a file of weights. `signature` is a short summary of that output. It can
    be compared within a tolerance, and so between machines.
    """

    def __init__(self, backbone: OwnBackbone, size: int) -> None:
        self.name, self.folder, node = backbone.name, backbone.saved_with, backbone.part.node()
        self.targets = list(targets_in(node))
        with own_code(self.folder or Path(), self.targets if self.folder else ()), isolate_rng():
            # Random weights must be the same for the base classes, the test classes and a later `classify`.
            for seed in (torch.manual_seed, np.random.seed, random.seed):
                seed(0)
            self.network = _made(backbone.part)
            with torch.no_grad():
                probed = features_from(self.network, _probe_images(size), self.name).float().numpy().ravel()
            sources = _source_digests(self.targets)
            self.modules = {name: sys.modules[name] for name in sources if name in sys.modules}
        if not np.isfinite(probed).all():
            raise UserError(f"{self.name} gives NaN or infinite features for ordinary images with values from 0 to 1.")
        self.digest = digest_of([node, sources, hashlib.sha256(probed.tobytes()).hexdigest()])
        self.signature = (np.random.RandomState(0).normal(size=(SIGNATURE_LENGTH, len(probed))) @ probed).tolist()

    def __call__(self, images: Tensor) -> Tensor:
        # A late import must find the code that `digest` covers, even while a saved classifier's copy is in force.
        with agreed_code(self.folder, self.targets), _with_modules(self.modules):
            return features_from(self.network, images, self.name)

    def to(self, device: str) -> "ReadyNetwork":
        if isinstance(self.network, nn.Module):
            self.network.to(device)
        return self


@contextmanager
def _with_modules(modules: dict[str, ModuleType]) -> Iterator[None]:
    others = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(others)


def _made(part: Part) -> Callable[[Tensor], Any]:
    """The part is a class, a function that makes a network, or a function of the images themselves."""
    found, takes_images = locate(part.target), False
    if inspect.isfunction(found):
        first = next(iter(inspect.signature(found).parameters.values()), None)
        is_positional = first is not None and first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
        takes_images = bool(
            first and is_positional and first.default is first.empty and first.name not in part.arguments
        )
    network = part.function() if takes_images else part()
    if not callable(network):
        raise UserError(f"{part.target} must make a torch.nn.Module, or something else that can be called on images.")
    return network.eval() if isinstance(network, nn.Module) else network


def _probe_images(size: int) -> Tensor:
    """Four images of noise, from smooth to sharp."""
    draws = np.random.RandomState(0)
    coarse = (torch.from_numpy(draws.rand(1, 3, side, side)).float() for side in (2, 4, 16, size))
    return torch.cat([nn.functional.interpolate(each, (size, size), mode="bilinear") for each in coarse])


def _source_digests(targets: Sequence[str]) -> dict[str, str]:
    """The digest of each module behind `targets`, and of all that those import, short of installed libraries."""
    digests: dict[str, str] = {}
    waiting = list(targets)
    for name in waiting:  # which grows meanwhile
        for module, file in _own_modules(name):
            if module not in digests:
                digests[module] = file_digest(file)
                waiting += _imports(file, module if file.stem == "__init__" else module.rpartition(".")[0])
    return digests


def _own_modules(name: str) -> Iterator[tuple[str, Path]]:
    """The source files that importing a dotted name would run, unless it belongs to a library."""
    words = name.split(".")
    if words[0] in (*sys.stdlib_module_names, "illposed"):
        return
    with suppress(ImportError, ValueError):
        for module in (".".join(words[:depth]) for depth in range(1, len(words) + 1)):
            if (spec := importlib.util.find_spec(module)) is None:
                return
            if {"site-packages", "dist-packages"} & set((file := Path(spec.origin or "")).parts):
                return
            if file.suffix == ".py" and file.is_file():
                yield module, file


def _imports(file: Path, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{parent}.{alias.name}" for alias in node.names)
