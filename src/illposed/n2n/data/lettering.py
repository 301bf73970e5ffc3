"""One sheet of overlapping random strings, from which any share of coverage can be cut."""

import functools
import string

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

SIDE, STRINGS, SIZES, LENGTHS = 1024, 9000, range(12, 41, 4), (4, 11)
MARGIN = 256  # strings start beyond the edges too, so that the coverage is even


@functools.cache
def sheet(device: torch.device) -> tuple[Tensor, Tensor]:
    """For each pixel, the first string that covers it, and the share of the sheet that is covered with that one."""
    draws, canvas = np.random.default_rng(0), Image.new("I", (SIDE, SIDE), STRINGS)
    pen, fonts = ImageDraw.Draw(canvas), [ImageFont.load_default(size) for size in SIZES]
    pen.fontmode = "1"  # a pixel is either covered or clean
    for number in reversed(range(STRINGS)):
        word = "".join(draws.choice(list(string.ascii_letters + string.digits), draws.integers(*LENGTHS)))
        corner = draws.integers(-MARGIN, SIDE), draws.integers(-max(SIZES), SIDE)
        pen.text(corner, word, fill=number, font=fonts[draws.integers(len(fonts))])  # type: ignore[arg-type]
    strings = torch.from_numpy(np.array(canvas)).long()
    shares = strings.flatten().bincount().cumsum(0) / strings.numel()
    return strings.to(device), shares[strings].to(device)
