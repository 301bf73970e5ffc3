"""Long tables, which have a row for each wavelength or measurement of a sample, turned into a row for each sample."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from illposed.core.errors import UserError, listing
from illposed.core.tables import Table, spelling
from illposed.core.trimmings import without_trimmings

WAVELENGTH = re.compile(r"(wave ?length|wave|wvl|wl|lambda|\u03bb|band|nm)( ?[(\[]?nm[)\]]?)?")
MEASUREMENT = re.compile(
    r"(variable|parameter|param|measure(ment)?|characteristic|analyte|quantity|determinand)( ?name)?"
)
VAGUE = ("name", "key", "feature")  # these say what is measured only beside a column of values
VALUE = re.compile(r"values?|results?|(result ?)?measure(ment)? ?value|result value|concentration")
UNIT = re.compile(r"(.* )?units?|.*unit ?code")


def widened(table: Table) -> Table | None:
    """None unless the names of the columns say that the table is long, and its rows bear that out."""
    names = {name: spelling(name) for name in table.names}
    value = next((name for name, plain in names.items() if VALUE.fullmatch(plain)), None)
    keys = [name for name, plain in names.items() if value and (MEASUREMENT.fullmatch(plain) or plain in VAGUE)][-1:]
    keys += [name for name, plain in names.items() if WAVELENGTH.fullmatch(plain)][:1]
    if not keys or len(names) < len(table.names):
        return None
    table = without_trimmings(table)
    cells = table.cells.apply(lambda column: column.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    parts = [cells[name].str.replace(r"^([0-9]+)(?:[.,]0+)? ?(?:nm)?$", r"\1", regex=True) for name in keys]
    parts = [part.mask(table.is_missing(name)[cells.index], "") for name, part in zip(keys, parts, strict=True)]
    key = (parts[0] + "_" + parts[1]).str.strip("_") if len(parts) > 1 else parts[0]
    key = key.str.replace(r"([0-9]),([0-9]+)$", r"\1.\2", regex=True)
    if key.nunique() < 2:
        return None
    others = [name for name in names if name not in keys]
    if (sample := _samples(cells[[name for name in others if name != value]], key)) is None:
        raise UserError(
            f"{table.source} seems to have a row for each {keys[-1]}, but its other columns do not tell which rows "
            f"are one sample, or a sample has one {keys[-1]} twice. Add a column that names each sample"
        )
    varies = (cells[others].mask(cells[others] == "").groupby(sample).nunique() > 1).any()
    varying = [name for name in others if varies[name] or name == value]
    _check_units(cells, key, [name for name in others if UNIT.fullmatch(names[name])], table.source)
    measured = set(table.measured_names())
    values = [value] if value else [name for name in varying if name in measured]
    if not values:
        return None
    constant = cells[[name for name in others if name not in varying]]
    blocks = [constant.mask(constant == "").groupby(sample).first()]
    for name in values:
        block = pd.DataFrame({"sample": sample, "key": key, "cell": cells[name]})[key != ""]
        block = block.pivot(index="sample", columns="key", values="cell")[key[key != ""].unique()]
        blocks.append(block if name == value else block.rename(columns=lambda each, name=name: _named(name, each)))
    wide = pd.concat(blocks, axis=1).astype("string[pyarrow]").fillna("").reset_index(drop=True)
    notes = [f"Gathered the {len(cells):,} rows of {table.source} into {len(wide):,} samples, by {listing(keys)}"]
    if dropped := [name or "(unnamed)" for name in varying if name not in values]:
        notes.append(f"Left out because they differ within a sample: {listing(dropped)}")
    return replace(table, cells=wide.rename_axis(columns=None), types={}).with_notes(*notes)


def _named(quantity: str, key: str) -> str:
    """`Rrs (1/sr)` at 443 is `Rrs_443 (1/sr)`."""
    stem, bracket, unit = quantity.partition("(")
    return f"{stem.strip()}_{key} {bracket}{unit}".strip()


def _samples(cells: pd.DataFrame, key: pd.Series) -> np.ndarray | None:
    """A number for each row's sample, from the fewest columns under which no sample has a key twice.

    A column that describes the sample has each of its values once under every key. A measured one does not, so the
    columns are tried in the order of how evenly their values spread over the keys.
    """
    codes = pd.factorize(key)[0]
    most = np.bincount(codes).max()

    def unevenness(name: str) -> tuple[float, int]:
        """1 for a column that describes the sample, and the number of keys for one whose every value differs."""
        counts = pd.DataFrame({"value": cells[name], "key": codes}).value_counts()
        return round(counts.groupby("value").max().sum() / most, 2), -cells[name].nunique()

    sample = np.zeros(len(key), int)
    for name in sorted(cells, key=unevenness):
        if not pd.Series(sample * (codes.max() + 1) + codes).duplicated().any():
            break
        sample = pd.factorize(sample * len(key) + pd.factorize(cells[name])[0])[0]
    is_unique = not pd.Series(sample * (codes.max() + 1) + codes).duplicated().any()
    return sample if is_unique and sample.max() + 1 <= len(key) / 1.5 else None


def _check_units(cells: pd.DataFrame, key: pd.Series, columns: list[str], source: str) -> None:
    for name in columns:
        units = cells[name][cells[name] != ""].map(spelling).groupby(key).unique()
        if (mixed := units[units.map(len) > 1]).size:
            raise UserError(f"{source} gives {mixed.index[0]} in {listing(mixed.iloc[0])}. Convert it to one unit")
