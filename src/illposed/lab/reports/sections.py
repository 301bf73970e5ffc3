"""A piece of a report, which the terminal, a page and a document each show in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


class Bold(str):
    """A cell that stands out."""


@dataclass(frozen=True)
class Section:
    heading: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    figures: Sequence[Path] = ()
    command: str = ""
