"""What the reader of tables needs to know of water: SeaBASS files, and the names of wavelengths and reflectance."""

import re

from illposed.core.io.tables.dialect import Dialect, TextFormat
from illposed.water.spectra import seabass
from illposed.water.spectra.bands import LONGEST, SHORTEST

DIALECT = Dialect(
    formats=(TextFormat(seabass.is_opening, seabass.rows),),
    axis=re.compile(r"(wave(len|length)s?|wlen|wvl|wl|lambda|\u03bb)(nm|innm)?|nm"),
    vague_axis=re.compile(r"band(name|id)?|wave"),
    quantity=re.compile(r"(rrs|rhow|rw)(sr1|1sr)?"),
    axis_range=(SHORTEST, LONGEST),
    axis_unit="nm",
    heading=re.compile(r"(?i)r(rs|ho|w)\w*( ?[(\[].*)?"),  # the kinds of reflectance differ by a factor
    idle_heading=re.compile(r"(?i)wave ?lengths?|lambda|bands?|nm|reflectances?|spectr\w+"),
)
