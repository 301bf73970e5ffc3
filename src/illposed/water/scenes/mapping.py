"""From a scene to a map on the same grid, a strip at a time."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.core.io.files import replacing
from illposed.core.io.limits import check_claim
from illposed.core.io.tables.table import FILL_VALUES
from illposed.core.progress import progress
from illposed.mdn.predict import TablePredictor
from illposed.water.optics import above_surface
from illposed.water.scenes.quicklook import QuickLook
from illposed.water.scenes.rasters import FORMATS, TILE, NetCdf, Raster
from illposed.water.spectra.bands import band_named, check_scale, is_possible
from illposed.water.spectra.matching import conversion

FLAGS = {"no_data": 1, "negative": 2, "outside_training_range": 4, "unlike_training_data": 8, "no_answer": 16}
STRIP_VALUES = 2**23
WIDEST, LARGEST_BLOCK = 10**6, 2**30
ENOUGH_PIXELS = 2000  # to judge the scale
POLYMER_REJECTS = 1023
RESCALE = "For stored counts of rhow x 10,000, give --scale 0.0001 and name the layers rhow_<nm> with --bands."


@dataclass(frozen=True)
class Reading:
    """What the user says of a scene's layers."""

    bands: str | None = None
    scale: float = 1.0
    offset: float = 0.0


def is_scene(path: Path) -> bool:
    return path.suffix.lower() in FORMATS


def quick_looks(maps: list[Path]) -> dict[Path, Path]:
    """The picture beside each map. Those of a.tif and a.nc keep their endings, so that neither replaces the other."""
    stems = Counter(each.with_suffix("") for each in maps)
    return {
        each: each.with_name(f"{each.stem if stems[each.with_suffix('')] == 1 else each.name}_quicklook.png")
        for each in maps
    }


def map_scene(predictor: TablePredictor, source: Path, destination: Path, picture: Path, reading: Reading) -> str:
    kind = FORMATS[source.suffix.lower()]
    if FORMATS.get(destination.suffix.lower()) is not kind:
        raise UserError(f"A map keeps its scene's format. End the name after -o with {source.suffix}.")
    with kind.open(source) as raster, replacing(destination) as draft:
        _check_shape(raster, source)
        pixels, look = Pixels(predictor, raster, source, reading), QuickLook(raster.shape, raster.is_south_up)
        height, width = raster.shape
        step = max(1, STRIP_VALUES // (width * (len(pixels.layers) + len(predictor.outputs))))
        step = step // TILE * TILE or step
        mapped = flagged = 0
        with raster.writer(draft, predictor.outputs, FLAGS) as write:
            for top in progress(range(0, height, step), source.name):
                rows = slice(top, min(top + step, height))
                values, flag = _mapped(predictor, *pixels.read(rows))
                write(rows, values, flag)
                look.add(top, values[::3], flag > FLAGS["no_data"])
                has_estimate = ~np.isnan(values[0])
                mapped, flagged = mapped + has_estimate.sum(), flagged + (has_estimate & (flag > 0)).sum()
        pixels.check_scale()
    look.save(predictor.module.columns.targets, source.name, picture)
    notes = f" The scene's own mask hid {pixels.masked:,}." if pixels.masked else ""
    notes += "".join(f" {note}." for note in pixels.notes)
    return f"Mapped {mapped:,} of {height * width:,} pixels, {flagged:,} of those flagged.{notes} See {picture.name}."


def _check_shape(raster: Raster, source: Path) -> None:
    """An empty tile takes no room in a file, so a tiny one can claim any size."""
    height, width = raster.shape
    if width > WIDEST:
        raise UserError(f"{source} claims to be {width:,} pixels wide, and the limit is {WIDEST:,}. Cut it in tiles.")
    if raster.block_values > LARGEST_BLOCK:
        raise UserError(f"{source} is stored in blocks of {raster.block_values:,} values. Save it with smaller tiles.")
    check_claim(source, height * width)


def _mapped(predictor: TablePredictor, x: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    answers, columns = predictor.answers(x), predictor.module.columns
    negative = columns.negative(x)
    causes = (negative.any(1), (columns.out_of_range(x) & ~negative).any(1), answers.is_novel, answers.has_failed)
    flag = np.full(valid.shape, FLAGS["no_data"], np.uint8)
    flag[valid] = sum(bit * cause for bit, cause in zip(list(FLAGS.values())[1:], causes, strict=True))
    values = np.full((len(predictor.outputs), *valid.shape), np.nan, np.float32)
    values[:, valid] = answers.values.T.clip(np.finfo(np.float32).min, np.finfo(np.float32).max)
    return values, flag


class Pixels:
    """A scene's usable pixels, as the model's features."""

    def __init__(self, predictor: TablePredictor, raster: Raster, source: Path, reading: Reading) -> None:
        self.raster, self.source, self.reading, columns = raster, source, reading, predictor.module.columns
        self.names = _named(raster, source, reading.bands)
        bands = {each.name: band for each in columns.features if each.position and (band := band_named(each.name))}
        self.conversion = conversion(self.names, list(bands), columns.responses)
        direct = [name for name in columns.names if name not in self.conversion.names]
        if absent := [name for name in direct if name not in self.names]:
            raise UserError(
                f"{source} has no layer for {listing(absent)}. It has {listing(filter(None, self.names), most=20)}. "
                "If those are bands by other names, give --bands; or else train on its bands, with data.features."
            )
        read = [*direct, *self.conversion.sources]
        self.layers, self.direct = [self.names.index(name) for name in read], len(direct)
        self.order = [[*direct, *self.conversion.names].index(name) for name in columns.names]
        self.bands = [columns.names.index(name) for name in bands]
        self.to_rrs = np.array([band.to_rrs for band in bands.values()])
        self.is_band = np.array([band_named(name) is not None or not bands for name in read])
        self.notes = list(self.conversion.notes)
        # In netCDF, letter case is the program's own, and ACOLITE's rrs lies below the surface.
        is_own_name = isinstance(raster, NetCdf) and not reading.bands
        self.is_below = np.array([is_own_name and name.startswith("rrs") for name in read]) & ~np.isin(read, direct)
        if self.is_below.any():
            self.notes.append("Converted rrs from below the surface")
        self.sample, self.masked, self.columns = np.empty((0, len(columns.names))), 0, columns

    def read(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """(pixels, features), and where in the strip those pixels are."""
        stored = self.raster.read(self.layers, rows)
        stored[np.isin(stored, FILL_VALUES)] = np.nan
        valid, is_masked = np.isfinite(stored).any(0), self._is_masked(rows)
        self.masked += np.sum(valid & is_masked)
        valid &= ~is_masked
        if self.bands:
            valid &= (stored[self.is_band] != 0).any(0)  # the fill of files that declare none
        values = stored[:, valid].T.astype(float)
        values[:, self.is_band] = values[:, self.is_band] * self.reading.scale + self.reading.offset
        values[:, self.is_below] = above_surface(values[:, self.is_below])
        x = np.hstack([values[:, : self.direct], self.conversion(values[:, self.direct :])])[:, self.order]
        valid[valid] = is_complete = np.isfinite(x).all(1)
        x = x[is_complete]
        if self.bands and len(x):
            self.sample = np.vstack([self.sample, x[:: math.ceil(len(x) / ENOUGH_PIXELS)]])
            if len(self.sample) >= ENOUGH_PIXELS / 2:
                self.check_scale()
        return x, valid

    def check_scale(self) -> None:
        """Refuses reflectance that is impossible; or, for a model that learnt from counts, far from those."""
        if not len(self.sample):
            return
        if is_possible(np.array([[self.columns.features[place].centre for place in self.bands]]) * self.to_rrs):
            check_scale(self.sample[:, self.bands] * self.to_rrs, self.source, RESCALE)
        elif self.columns.is_off_scale(self.sample).mean() > 0.5:
            raise UserError(f"{self.source} is on another scale than the table that the model learnt. Give --scale.")

    def _is_masked(self, rows: slice) -> np.ndarray:
        """The pixels that POLYMER's bitmask rejects (some bits only inform), or that have any of ACOLITE's flags."""
        rejected = {"bitmask": int(self.raster.attributes.get("BITMASK_REJECT", POLYMER_REJECTS)), "l2_flags": -1}
        masked = np.zeros((rows.stop - rows.start, self.raster.shape[1]), bool)
        for layer, names in enumerate(zip(self.names, self.raster.names, strict=True)):
            for name in rejected.keys() & set(names):
                masked |= (np.nan_to_num(self.raster.read_bits(layer, rows)).astype(np.int64) & rejected[name]) != 0
        return masked


def _named(raster: Raster, source: Path, bands: str | None) -> list[str]:
    if bands is None:
        if not any(raster.names):
            raise UserError(
                f"The {len(raster.names)} layers of {source} have no names. Give each its wavelength, as in "
                "--bands _,490,560,665 for Rrs or --bands _,rhow_490,rhow_560,rhow_665, with _ for one to skip."
            )
        return raster.names
    names = [name.strip() for name in bands.strip("[]").split(",")]
    if len(names) != len(raster.names):
        raise UserError(
            f"--bands names {len(names)} layers, and {source} has {len(raster.names)}. Write _ to skip one."
        )
    names = [f"Rrs_{name}" if name[:1].isdigit() and band_named(name) else name for name in names]
    if twice := {name for name in names if band_named(name) and names.count(name) > 1}:
        raise UserError(f"--bands names {listing(sorted(twice))} twice.")
    return names
