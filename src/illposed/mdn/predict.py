"""Estimates for a user's table. Every complete row gets one, and every other row the reason why not."""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from illposed.core.errors import UserError, listing
from illposed.core.progress import progress
from illposed.core.saved import read_manifest, read_weights
from illposed.core.tables import Table, from_frame, read_table, write_table
from illposed.mdn.columns import Columns
from illposed.mdn.config import KINDS
from illposed.mdn.regressor import Regressor

CHUNK = 2048
PARTS = ("estimate", "lower", "upper")


class TablePredictor:
    def __init__(self, module: Regressor) -> None:
        self.module = module
        self.features = [feature.name for feature in module.columns.features]

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = read_manifest(folder)
        module = KINDS[manifest["kind"]](**manifest["config"]).module(Columns.from_manifest(manifest))
        module.load_state_dict(read_weights(folder))
        return cls(module.eval())

    def predict(self, model_input: pd.DataFrame | np.ndarray) -> pd.DataFrame:
        """The added columns, for a frame with the features by name or an array with them in order."""
        frame = (
            model_input if isinstance(model_input, pd.DataFrame) else pd.DataFrame(model_input, columns=self.features)
        )
        return self._added_columns(from_frame(frame)).set_index(frame.index)

    def predict_files(self, source: Path, destination: Path) -> str:
        table = read_table(source, every_row=True)
        added = self._added_columns(table)
        kept = {name: _unused(f"input_{name}", table.names) for name in table.names if name in added}
        write_table(table.renamed(kept), added, destination)
        estimated, flagged = added.iloc[:, 0].notna(), added["flag"] != ""
        return (
            f"Estimated {estimated.sum():,} of {len(added):,} rows, {(estimated & flagged).sum():,} of those flagged."
            + "".join(f" The input's column {old} is kept as {new}." for old, new in kept.items())
        )

    def _added_columns(self, table: Table) -> pd.DataFrame:
        try:
            x = np.stack([table.numbers(name) for name in self.features], axis=1)
        except UserError as error:
            raise UserError(f"{error}\nThe model needs: {listing(self.features, most=30)}.") from None
        targets = self.module.columns.targets
        found = np.full((len(x), len(targets), len(PARTS)), np.nan)
        complete = np.flatnonzero(~np.isnan(x).any(axis=1))
        for start in progress(range(0, len(complete), CHUNK), "predict"):
            rows = complete[start : start + CHUNK]
            estimates = self.module.estimate(x[rows])
            for place, part in enumerate(PARTS):
                found[rows, :, place] = getattr(estimates, part)
        names = [f"{target.name}_{part}" for target in targets for part in PARTS]
        return pd.DataFrame(found.reshape(len(x), len(names)), columns=names).assign(flag=self._flags(table, x))

    def _flags(self, table: Table, x: np.ndarray) -> list[str]:
        missing = np.stack([table.is_missing(name) for name in self.features], axis=1)
        negative = self.module.columns.negative(x)
        causes = {
            "missing": missing,
            "not a number": np.isnan(x) & ~missing,
            "negative": negative,
            "outside the training range": self.module.columns.out_of_range(x) & ~negative,
        }
        names, flags = np.array(self.features), [""] * len(x)
        for row in np.flatnonzero(np.any(list(causes.values()), axis=(0, 2))):
            found = (f"{cause}: {listing(names[hit[row]], most=4)}" for cause, hit in causes.items() if hit[row].any())
            flags[row] = "; ".join(found)
        return flags


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"input_{name}", taken) if name in taken else name
