"""What a field adds to the reading of tables: file formats of its own, and the words by which its layouts are known."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

GROUP = "illposed.table_dialects"
NOTHING = re.compile("(?!)")


@dataclass(frozen=True)
class TextFormat:
    """A kind of text file that is no plain delimited table. `rows` gives its column names, and then its cells."""

    is_opening: Callable[[str], bool]  # whether a line near the top marks this format
    rows: Callable[[Iterable[str], Path], list[list[str]]]


@dataclass(frozen=True)
class Dialect:
    """A curve is one quantity measured at many places along an axis. The default knows of none.

    `axis`, `vague_axis` and `quantity` are matched against a column's letters and digits, in lower case.
    """

    formats: tuple[TextFormat, ...] = ()
    axis: re.Pattern[str] = NOTHING  # names the column of a long table that holds the places
    vague_axis: re.Pattern[str] = NOTHING  # the same, but with other meanings too
    quantity: re.Pattern[str] = NOTHING  # names the column that holds the curve's values
    axis_range: tuple[float, float] = (0.0, 0.0)  # beside that column, one of any name within this range is the axis
    axis_unit: str = ""  # which may follow a place
    heading: re.Pattern[str] = NOTHING  # above a row of places, this is part of their names, and no title
    idle_heading: re.Pattern[str] = NOTHING  # and this adds nothing to them

    def name_at(self, quantity: str, place: str) -> str:
        """`flux (W)` at 20 is `flux_20 (W)`. A word that names no one quantity, such as Value, adds nothing."""
        stem, *unit = re.split(r"(?=[(\[])", quantity, maxsplit=1)
        if re.fullmatch("(?i)values?|results?", stem := stem.strip()) or self.idle_heading.fullmatch(stem):
            return place
        return " ".join([f"{stem}_{place}", *unit])


@cache
def installed_dialect() -> Dialect:
    """The first that a package registers as an entry point, for a reader that asks for none in particular."""
    return next((entry.load() for entry in entry_points(group=GROUP)), Dialect())
