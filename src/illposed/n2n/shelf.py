"""Arrays kept in a temporary file and read by the window, so that memory does not grow with their number."""

import hashlib
import tempfile
import weakref
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from illposed.core.io.places import cache_root


class Shelf:
    def __init__(self) -> None:
        folder = cache_root()  # the system's temporary folder is often small, or is memory itself
        folder.mkdir(parents=True, exist_ok=True)
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def put(self, array: np.ndarray) -> "Stored":
        offset = self.file.seek(0, 2)
        self.file.write(np.ascontiguousarray(array).data)
        self.file.flush()
        return Stored(self, offset, array.dtype, array.shape, (range(array.shape[0]), range(array.shape[1])))


@dataclass(frozen=True, eq=False)
class Stored:
    shelf: Shelf
    offset: int
    dtype: np.dtype
    whole: tuple[int, ...]
    shown: tuple[range, range]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*map(len, self.shown), *self.whole[2:])

    @property
    def digest(self) -> bytes:
        """Equal for equal values, whatever file or type they came in."""
        return hashlib.sha256(self[...].data).digest()

    def cropped(self, rows: slice, columns: slice) -> "Stored":
        return replace(self, shown=(self.shown[0][rows], self.shown[1][columns]))

    def __getitem__(self, index: Any) -> np.ndarray:
        """A copy, in float32. The map is dropped at once, since pages that stay mapped count as memory."""
        mapped = np.memmap(self.shelf.file, self.dtype, "r", self.offset, self.whole)
        return np.array(mapped[*(slice(each.start, each.stop) for each in self.shown)][index], np.float32)
