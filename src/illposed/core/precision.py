"""The parts of a mixed-precision step that need all their digits."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def full_precision(device: torch.device) -> Iterator[torch.dtype | None]:
    """Suspends autocast, and yields the reduced type that it was using, if any."""
    reduced = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else None
    with torch.autocast(device.type, enabled=False):
        yield reduced
