"""The errors that atmospheric correction leaves in a satellite's reflectance, for a network to train through."""

import torch
from torch import Tensor

# In units of the typical spectrum's mean. The first part falls by exp(-FALL) from the bluest band to the reddest.
SLOPED, FALL, FLAT, WHITE = 0.3, 2.5, 0.06, 0.018


def correction_error(shape: torch.Size, generator: torch.Generator) -> Tensor:
    """(..., bands, batch): a smooth error that is largest in the blue, an offset, and a little noise in each band."""
    *leading, bands, batch = shape

    def normal(values: int) -> Tensor:
        return torch.randn(*leading, values, batch, generator=generator, device=generator.device)

    fall = torch.linspace(0, -FALL, bands, device=generator.device).exp().unsqueeze(1)
    return SLOPED * fall * normal(1) + FLAT * normal(1) + WHITE * normal(bands)
