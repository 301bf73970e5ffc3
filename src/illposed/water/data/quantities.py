"""What a target column measures, as far as its name tells."""

import re

QUANTITIES = {
    "Chla": r"(tot_?|t)?chl(or(ophyll)?)?([^a-z]?a)?(?![a-z])",
    "TSS": r"(tss|tsm|spm)(?![a-z])|.*suspended",
    "aCDOM440": r"a?_?cdom(?![a-z])(?!\D*(?!44[0-3])\d{3})",
    "Secchi_depth": r"secchi|zsd(?![a-z])",
}
OTHERWISE = re.compile(
    r"[^a-z](b|c\d?|cm|ft|feet|in|inches|rfu|ppb|qsu|sd|std|err|error|flag|qc)(?![a-z])", re.IGNORECASE
)
ABSORPTION = re.compile(r"a_?phy?[ _(]*(\d{3}(?:\.\d+)?)\)?", re.IGNORECASE)


def quantity_of(target: str) -> str | None:
    """GLORIA's name for it; none for another pigment, another unit or an uncertainty."""
    if OTHERWISE.search(target):
        return None
    return next((name for name, pattern in QUANTITIES.items() if re.match(pattern, target, re.IGNORECASE)), None)


def absorption_wavelength(target: str) -> float | None:
    """The wavelength in a name such as aph_443."""
    return float(match[1]) if (match := ABSORPTION.fullmatch(target)) else None
