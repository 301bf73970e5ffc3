"""The random streams of a model. Each is keyed by the seed and the step, so a resumed run repeats exactly."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from illposed.core.learner import generator

WEIGHTS, BAGS, ORDER, NOISE, WAVES, KERNEL, NOVELTY, DROPOUT = range(8)


@contextmanager
def seeded(*key: int, device: torch.device | str = "cpu") -> Iterator[None]:
    """Seeds PyTorch's global stream for the length of the block. A user's layers draw from that one."""
    device, seed = torch.device(device), generator(*key).initial_seed()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(seed)
        yield
