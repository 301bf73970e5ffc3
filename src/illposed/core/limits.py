"""The largest inputs, judged before they are read. docs/limits.md lists them."""

import zipfile
from pathlib import Path

from illposed.core.errors import UserError

TABLE_BYTES, ARRAY_BYTES = 10**9, 8 * 10**9


def check_size(path: Path, most: int, unpacked: int | None = None) -> None:
    """An archive, as .npz and .xlsx are, counts as what it unpacks to."""
    if unpacked is None and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
    if (size := unpacked or path.stat().st_size) > most:
        raise UserError(f"{path} holds {size / 1e9:,.1f} GB, and the limit is {most / 1e9:g} GB. Split it.")
