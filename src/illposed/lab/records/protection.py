"""Keeping every command from writing over a file that a run has read, or over a record."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from illposed.core.errors import UserError
from illposed.core.io.destinations import guarded_by, inode_of
from illposed.core.io.files import read_json, visible_files, write_json
from illposed.core.io.hashing import LENGTH, file_digest
from illposed.core.io.places import real
from illposed.lab.records.identity import Identity
from illposed.lab.records.outputs import Outputs
from illposed.lab.records.run import Record, Run

LISTINGS = "inputs"
RECORDS = ("runs", "sweeps", "mlflow", LISTINGS)
REPORTS = (".html", ".htm")  # no method learns from these


def keep_listings(outputs: Outputs, identity: Identity) -> None:
    """The files of each folder that a run reads. Many runs read one folder, so its list lies beside them."""
    for key, each in identity.inputs.items():
        if each.place.is_dir() and not (file := outputs.root / LISTINGS / f"{identity.data[key]}.json").exists():
            write_json(file, {name: digest[:LENGTH] for name, digest in each.digests.items()})


@dataclass(frozen=True)
class _Read:
    """One input of a run."""

    run: Run
    place: Path | None
    digest: str

    def files(self) -> tuple[list[Path], set[str]]:
        """Where its files were, and their digests."""
        listing = self.run.folder.parents[1] / LISTINGS / f"{self.digest}.json"
        if self.place and self.digest.isalnum() and listing.exists():
            digests = read_json(listing)
            return [self.place / name for name in digests], set(digests.values())
        files = visible_files(self.place) if self.place and self.place.exists() else []
        return [file for file in files if file.suffix not in REPORTS], {self.digest[:LENGTH]}


def protecting(outputs: Outputs, used: Sequence[Record] = ()) -> AbstractContextManager[None]:
    """Guards what the runs in `outputs` have read, and what those that are `used` have, wherever they lie."""

    def guard(paths: Sequence[Path]) -> None:
        targets = {path: real(path) for path in paths}
        existing = [path for path in paths if path.exists()]
        records = [*(real(outputs.root / name) for name in RECORDS), *(real(record.folder) for record in used)]
        for path in existing:
            if any(targets[path].is_relative_to(folder) for folder in records):
                raise UserError(f"Writing to {path} would overwrite part of a record. Give -o another name.")
        by_inode = {inode_of(path): path for path in existing}
        by_digest = {file_digest(path)[:LENGTH]: path for path in existing}
        # What is written under the outputs folder never joins the data, even if that lies among them.
        root = real(outputs.root)
        new = {path: target for path, target in targets.items() if not target.is_relative_to(root)}
        for read in _inputs([*(each for each in used if isinstance(each, Run)), *outputs.runs()]):
            folder = real(read.place) if read.place and read.place.is_dir() else None
            inside = [path for path, target in new.items() if folder and target.is_relative_to(folder)]
            if existing or inside:
                _refuse_clash(read, by_inode, by_digest, inside)

    return guarded_by(guard)


def _refuse_clash(
    read: _Read, by_inode: dict[tuple[int, int], Path], by_digest: dict[str, Path], inside: list[Path]
) -> None:
    """A file is known by what it is and by what it holds, so neither a link nor a move hides it."""
    files, digests = read.files()
    inodes = {inode_of(file) for file in files if file.exists()}
    if clashes := [*map(by_inode.get, inodes & by_inode.keys()), *map(by_digest.get, digests & by_digest.keys())]:
        raise UserError(
            f"Writing to {clashes[0]} would overwrite data that run {read.run.id} read. Give -o another place."
        )
    endings = {file.suffix.lower() for file in files}
    if added := next((path for path in inside if path.suffix.lower() in endings), None):
        raise UserError(
            f"{added} would join the data that run {read.run.id} read, in {read.place}. Give -o another place."
        )


def _inputs(runs: list[Run]) -> Iterator[_Read]:
    seen = set()
    for run in runs:
        with suppress(UserError, OSError):  # what cannot be read names no file
            origin = run.provenance
            places = origin["inputs"] if "inputs" in origin else run.config["data"]  # the first release had no such key
            for key, digest in origin["data"].items():
                if (place := places.get(key), digest) not in seen:
                    seen.add((place, digest))
                    yield _Read(
                        run, Path(place) if isinstance(place, str) and Path(place).is_absolute() else None, digest
                    )
