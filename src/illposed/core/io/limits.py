"""The largest inputs, judged before they are read. docs/limits.md lists them."""

import zipfile
from pathlib import Path

from illposed.core.errors import UserError

TABLE_BYTES, ARRAY_BYTES = 10**9, 8 * 10**9
TABLE_CELLS = 2 * 10**8
MOST_COMPRESSION, ALWAYS_BELIEVED = 2000, 10**8  # deflate reaches 1,032 to 1 on a blank image


def check_size(path: Path, most: int, unpacked: int | None = None) -> None:
    """An archive, as .npz and .xlsx are, counts as what it unpacks to."""
    if unpacked is None and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
    if (size := unpacked or path.stat().st_size) > most:
        raise UserError(f"{path} holds {size / 1e9:,.1f} GB, and the limit is {most / 1e9:g} GB. Split it.")


def check_claim(path: Path, claimed: int, most_compression: int = MOST_COMPRESSION) -> None:
    """Before memory is set aside for the bytes that a header claims."""
    if claimed > max(ALWAYS_BELIEVED, most_compression * (size := path.stat().st_size)):
        raise UserError(
            f"The header of {path} claims {claimed / 1e9:,.1f} GB of values, which a file of {size:,} bytes cannot "
            "hold. It is damaged or empty: save it again."
        )
