"""Recognising reflectance columns by their names."""

import re
from collections.abc import Sequence

from illposed.core.errors import UserError, listing

BAND = re.compile(r"(?P<prefix>[A-Za-z]*(?:_[ws])?)[ _(\[]*(?P<nm>\d{3,4}(?:\.\d+)?) ?(?:nm)?[)\]]?")
SHORTEST, VISIBLE, LONGEST = 300, 700, 2500
FEWEST_BARE = 3
# In order of preference. Lower-case rrs is subsurface reflectance, so it yields to Rrs where a table has both.
FAMILIES = ("Rrs", "rhow|rho_w|rw", "rrs", "")
NOT_WATER = "rhos|rho_s|rhot"


def reflectance_columns(names: Sequence[str]) -> list[str]:
    """The columns of one kind of water reflectance, by rising wavelength: `Rrs_443`, `Rrs(443)`, `rhow_443`, `443`."""
    matches = [match for name in names if (match := BAND.fullmatch(name)) and SHORTEST <= float(match["nm"]) <= LONGEST]
    bare = [float(match["nm"]) for match in matches if not match["prefix"]]
    are_numbered = any(name.isdigit() and int(name) < SHORTEST for name in names)
    if len(bare) < FEWEST_BARE or min(bare) > VISIBLE or are_numbered:  # years, or columns that are merely counted
        matches = [match for match in matches if match["prefix"]]
    matches.sort(key=lambda match: float(match["nm"]))
    for family in FAMILIES:
        flags = re.NOFLAG if family == "Rrs" else re.IGNORECASE
        if found := [match.string for match in matches if re.fullmatch(family, match["prefix"], flags)]:
            return found
    if others := [match.string for match in matches if re.fullmatch(NOT_WATER, match["prefix"], re.IGNORECASE)]:
        raise UserError(
            f"{listing(others, most=3)} are surface or top-of-atmosphere reflectance, not water reflectance. "
            "Export Rrs or rhow instead, or set data.recogniser=null to use them all the same."
        )
    return []
