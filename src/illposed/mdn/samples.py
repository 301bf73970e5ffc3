"""From a user's table to training, validation and test rows, with every choice and every dropped row noted."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd

from illposed.core.errors import UserError, listing
from illposed.core.tables import Table
from illposed.mdn.columns import Columns
from illposed.mdn.config import SamplesConfig

FEWEST_ROWS, FEWEST_INPUTS = 5, 10
MOST_GAPS = 0.2  # a default feature with more would cost too many rows
MOST_NON_POSITIVE = 0.05  # of a positive amount: blanks and detection limits
PARTS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


@dataclass(frozen=True)
class Rows:
    x: np.ndarray  # (rows, features)
    y: np.ndarray  # (rows, targets), NaN where unlabelled
    item: np.ndarray  # the row's number in its table, from 0
    group: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.x)

    def units(self) -> np.ndarray:
        """A number for each row, shared by those that must stay together: a group, or else repeats of one input."""
        distinct, unit = np.unique(self.x if self.group is None else self.group, axis=0, return_inverse=True)
        are_settings = self.group is None and len(distinct) < FEWEST_INPUTS  # a few, which are meant to repeat
        return np.arange(len(self)) if are_settings else unit.ravel()

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        arrays = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(array if array is None else array[chosen] for array in arrays))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Samples:
    columns: Columns
    train: Rows
    val: Rows
    test: Rows
    notes: list[str]


def prepare(config: SamplesConfig, table: Table, test_table: Table | None = None) -> Samples:
    notes: list[str] = []
    part = _declared_parts(config, table)
    recognised = config.recogniser(table.names) if config.recogniser else []
    names = list(dict.fromkeys(config.targets))
    labels = {name: _labels(table, name, part != "test") for name in names}
    labelled = np.any([np.isfinite(values) for values in labels.values()], axis=0)
    features = _choose_features(config, table, recognised, labelled, notes)
    are_amounts = any(name in recognised for name in features)
    targets = {name: _is_logarithmic(config, table, name, values, are_amounts) for name, values in labels.items()}
    notes.insert(0, f"Features: {', '.join(features)}")
    notes.insert(1, "Targets: " + ", ".join(name + ("" if log else " (no logarithm)") for name, log in targets.items()))

    rows = _usable_rows(table, features, targets, config.group, notes)
    test = _usable_rows(test_table, features, targets, config.group, notes) if test_table else None
    train, val, test = _split(config, rows, part[rows.item], test)
    for name, trained, tested in zip(targets, train.y.T, test.y.T, strict=True):
        if np.isfinite(trained).sum() < FEWEST_ROWS or not np.isfinite(tested).any():
            raise UserError(
                f"Target {name!r} has usable values in {np.isfinite(trained).sum()} training rows and "
                f"{np.isfinite(tested).sum()} test rows, and needs {FEWEST_ROWS} and 1. Add rows, or take it out of "
                "data.targets.\n" + "\n".join(notes)
            )
    trained_on = {row.tobytes() for row in np.hstack([train.x, train.y])}
    if repeats := sum(row.tobytes() in trained_on for row in np.hstack([test.x, test.y])):
        notes.append(f"Overlap: {repeats:,} test rows are also training rows, which flatters the scores")
    notes.append(f"Rows: {len(train):,} train, {len(val):,} validation, {len(test):,} test")
    columns = Columns.fit(train.x, train.y, {name: name in recognised for name in features}, targets)
    return Samples(columns, train, val, test, notes)


def _declared_parts(config: SamplesConfig, table: Table) -> np.ndarray:
    if config.split is None:
        return np.full(len(table.cells), "train")
    words = table.text(config.split).str.lower()
    labelled = np.any([np.isfinite(table.numbers(name)) for name in config.targets], axis=0)
    if unknown := sorted(set(words[labelled]) - set(PARTS)):
        raise UserError(f"Column {config.split!r} must hold train, val or test, but has {listing(map(repr, unknown))}.")
    return words.map(PARTS).fillna("train").to_numpy(str)


def _labels(table: Table, name: str, visible: np.ndarray) -> np.ndarray:
    values = np.where(visible, table.numbers(name), np.nan)
    if np.isnan(values).all():
        seen = listing(map(repr, table.text(name)[visible].unique()), most=4)
        raise UserError(
            f"Target {name!r} has no usable values in {table.source}: it holds {seen}. Choose a column of numbers."
        )
    return values


def _is_logarithmic(config: SamplesConfig, table: Table, name: str, values: np.ndarray, are_amounts: bool) -> bool:
    values = values[np.isfinite(values)]
    if are_amounts and not values.any():
        raise UserError(f"Target {name!r} has no usable values in {table.source}: all are 0. Choose another column.")
    if config.signed is not None:
        return table.find(name) not in map(table.find, config.signed)
    return bool(np.mean(values <= 0) <= (MOST_NON_POSITIVE if are_amounts else 0))


def _choose_features(
    config: SamplesConfig, table: Table, recognised: list[str], labelled: np.ndarray, notes: list[str]
) -> list[str]:
    targets = [table.find(name) for name in config.targets]
    if config.features:
        features = list(dict.fromkeys(map(table.find, config.features)))
        if leaked := [name for name in features if name in targets]:
            raise UserError(f"{listing(leaked)} cannot be both a feature and a target. Take it out of data.features.")
        return features
    taken = targets + [table.find(name) for name in (config.group, config.split) if name]
    candidates = [name for name in recognised if name not in taken]
    if not candidates:
        candidates = [name for name in table.measured_names() if name not in taken]
        if skipped := [name or "(unnamed)" for name in table.names if name not in taken + candidates]:
            notes.append(f"Left out as identifiers or text: {listing(skipped)}")
    gaps = {name: np.isnan(table.numbers(name)[labelled]).mean() for name in candidates}
    if sparse := [f"{name} ({share:.0%} missing)" for name, share in gaps.items() if share > MOST_GAPS]:
        notes.append(f"Left out for their gaps, unless named in data.features: {listing(sparse)}")
    if not (features := [name for name, share in gaps.items() if share <= MOST_GAPS]):
        raise UserError("\n".join([f"{table.source} has no column to learn from. Name some in data.features.", *notes]))
    return features


def _usable_rows(
    table: Table, features: list[str], targets: dict[str, bool], group: str | None, notes: list[str]
) -> Rows:
    x = np.stack([table.numbers(name) for name in features], axis=1)
    y = np.stack([table.numbers(name) for name in targets], axis=1)
    for (name, logarithmic), values in zip(targets.items(), y.T, strict=True):
        if (words := table.text(name)[np.isnan(values) & ~table.is_missing(name)]).size:
            notes.append(
                f"{name}: {len(words):,} cells that are not numbers, such as {words.iloc[0]!r}, count as missing"
            )
        if logarithmic and (count := np.sum(values <= 0)):
            notes.append(f"{name}: {count:,} values of 0 or less count as missing; data.signed=[{name}] keeps them")
            values[values <= 0] = np.nan
    unlabelled = np.isnan(y).all(axis=1)
    incomplete = np.isnan(x).any(axis=1) & ~unlabelled
    if unlabelled.any():
        notes.append(f"Dropped {unlabelled.sum():,} rows of {table.source} that have no target")
    if incomplete.any():
        lacking = np.array(features)[np.isnan(x[incomplete]).any(axis=0)]
        notes.append(f"Dropped {incomplete.sum():,} rows of {table.source} that lack one of {listing(lacking)}")
    rows = Rows(x, y, np.arange(len(x)), table.categories(group) if group else None)
    return rows[~(unlabelled | incomplete)]


def _split(config: SamplesConfig, rows: Rows, part: np.ndarray, test: Rows | None) -> tuple[Rows, Rows, Rows]:
    if test is not None and "test" in part:
        raise UserError("Both data.test_path and data.split give test rows. Use one of them.")
    generator = np.random.default_rng(config.seed)
    train, val = rows[part == "train"], rows[part == "val"]
    if test is None:
        train, test = (
            (train, rows[part == "test"]) if "test" in part else _hold_out(train, config.test_fraction, generator)
        )
    if not len(val):
        train, val = _hold_out(train, config.val_fraction, generator)
    if config.group:
        groups = pd.Series(np.concatenate([np.unique(np.asarray(each.group)) for each in (train, val, test)]))
        if (shared := groups[groups.duplicated()]).size:
            raise UserError(
                f"These values of {config.group!r} lie on both sides of the split that you gave: "
                f"{listing(shared.unique(), most=5)}. Move each to one side, or leave data.group out."
            )
    return train, val, test


def _hold_out(rows: Rows, fraction: float, generator: np.random.Generator) -> tuple[Rows, Rows]:
    """The rest, and about `fraction` of the rows in whole units."""
    if not len(rows) or not fraction:
        return rows, rows[:0]
    unit = rows.units()
    sizes = np.bincount(unit)
    order = generator.permutation(len(sizes))
    midpoints = np.cumsum(sizes[order]) - sizes[order] / 2
    count = min(max(np.sum(midpoints < fraction * len(rows)), 1), len(sizes) - 1)
    held = np.isin(unit, order[:count])
    return rows[~held], rows[held]
