"""The outputs folder, and finding a run in it by folder, id or name."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from illposed.core.errors import UserError, listing, suggestion
from illposed.lab.record import Run


@dataclass(frozen=True)
class Outputs:
    root: Path

    @classmethod
    def from_environment(cls) -> Self:
        return cls(Path(os.environ.get("ILLPOSED_OUTPUTS") or "outputs").expanduser().absolute())

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    def lock(self, name: str) -> FileLock:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / f"{name}.lock")

    def run(self, run_id: str) -> Run:
        return Run(self.root / "runs" / run_id)

    def runs(self) -> list[Run]:
        """Oldest first."""
        runs = [Run(file.parent) for file in self.root.glob("runs/*/status.json")]
        return sorted(runs, key=lambda run: (run.folder / "provenance.json").stat().st_mtime)

    def find(self, reference: str) -> Run:
        """A name that several runs were given stands for the last of them."""
        if (Path(reference) / "status.json").is_file():
            return Run(Path(reference).absolute())
        runs = self.runs()
        if named := [run for run in runs if reference in run.names]:
            return max(named, key=lambda run: run.names[reference])
        matches = [run for run in runs if reference and run.id.startswith(reference)]
        if len(matches) > 1:
            raise UserError(
                f"{reference} starts the ids of several runs: {listing(run.id for run in matches)}. Give more of it."
            )
        if not matches:
            names = {name for run in runs for name in run.names}
            hint = suggestion(reference, names) if names else "`illposed runs` lists them."
            raise UserError(f"{reference} is no run folder, and no id or name of a run in {self.root}. {hint}")
        return matches[0]
