"""A sweep's folder. It names its runs and does not hold them, so a run can belong to several sweeps."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

from illposed.core.io.files import check_format, read_json, write_json
from illposed.lab.records.run import Record, Run

FORMAT = 1
BEST = "best"


@dataclass(frozen=True)
class Member:
    """A cell or a trial. It has no run if it failed before one was made."""

    key: str
    label: str
    run: str | None = None
    cause: str | None = None


class Sweep(Record):
    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def tracebacks(self) -> Path:
        return self.folder / "tracebacks"

    def traceback_of(self, key: str) -> Path:
        return self.tracebacks / f"{key}.txt"

    def add(self, member: Member) -> None:
        """A file each, so that workers on many nodes never write to the same one."""
        write_json(self.folder / "members" / f"{member.key}.json", asdict(member))

    def remove(self, member: Member) -> None:
        (self.folder / "members" / f"{member.key}.json").unlink()

    def member(self, key: str) -> Member | None:
        file = self.folder / "members" / f"{key}.json"
        return Member(**read_json(file)) if file.exists() else None

    def members(self) -> list[Member]:
        check_format(self.provenance, FORMAT, self.folder / "provenance.json")
        files = sorted(self.folder.glob("members/[!.]*.json"), key=lambda file: (len(file.stem), file.stem))
        return [Member(**read_json(file)) for file in files]

    def run_of(self, member: Member) -> Run | None:
        run = Run(self.folder.parents[1] / "runs" / str(member.run))
        return run if re.fullmatch("[0-9a-f]+", run.id) and run.exists else None

    def finished_run_of(self, member: Member) -> Run | None:
        """None if the cell failed, though a run from before it was forced may be there."""
        run = self.run_of(member)
        return run if run and run.is_finished and not member.cause else None

    def runs(self) -> list[Run]:
        return list(dict.fromkeys(run for member in self.members() if (run := self.run_of(member))))

    def results(self) -> list[Run]:
        """Those with test scores: a grid's finished cells, or a search's best config under each of its seeds."""
        is_search = self.provenance["kind"] == "search"
        runs = (
            self.finished_run_of(member) for member in self.members() if member.key.startswith(BEST) or not is_search
        )
        return list(dict.fromkeys(run for run in runs if run))
