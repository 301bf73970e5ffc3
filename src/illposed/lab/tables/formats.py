"""A table laid out beside its published figures, and written in every format."""

import csv
import io
from dataclasses import replace
from pathlib import Path

from illposed.core.io.destinations import writing_to
from illposed.core.io.files import write_text
from illposed.core.io.tables.writing import as_text
from illposed.lab.analysis.comparison import caveats, decimals, with_interval
from illposed.lab.records.outputs import Outputs
from illposed.lab.records.protection import protecting
from illposed.lab.records.sweep import Sweep
from illposed.lab.reports.figures import save_figures
from illposed.lab.reports.markup import latex, markdown
from illposed.lab.reports.page import run_figures, write_page
from illposed.lab.reports.sections import Bold, Section
from illposed.lab.reports.terminal import print_sections
from illposed.lab.tables.curves import curves
from illposed.lab.tables.entry import Entry
from illposed.lab.tables.spec import TableSpec

FILES = ("table.md", "table.tex", "table.csv", "curves.png", "report.html")
CSV_HEADER = (
    "row",
    "column",
    "metric",
    "mean",
    "lower",
    "upper",
    "seeds",
    "best",
    "published",
    "difference",
    "source",
    "status",
    "runs",
    "caveats",
)


def publish(spec: TableSpec, entries: list[Entry], failed: Section, folder: Path, sweep: Sweep) -> None:
    with protecting(Outputs.from_environment()), writing_to(folder / name for name in FILES):
        _write(spec, entries, failed, folder, sweep)
    print(folder)


def _write(spec: TableSpec, entries: list[Entry], failed: Section, folder: Path, sweep: Sweep) -> None:
    table = _section(spec, entries)
    write_text(folder / "table.md", markdown(table))
    write_text(folder / "table.tex", latex(table))
    write_text(folder / "table.csv", _csv(spec, entries))
    shown = {f"{entry.row.label}, {entry.column.label}": entry.arm.runs[0] for entry in entries if entry.arm}
    if spec.axis:
        save_figures({"curves": curves(spec, entries)}, folder)
    figures = [folder / "curves.png"] if spec.axis else []
    failures = [failed] if failed.rows else []
    page = [
        replace(table, heading="", figures=figures, command=sweep.provenance["command"]),
        *failures,
        *run_figures(shown),
    ]
    write_page(sweep.report, spec.title, page)
    write_text(folder / "report.html", sweep.report.read_text(encoding="utf-8"))
    print_sections([table, *failures])


def _section(spec: TableSpec, entries: list[Entry]) -> Section:
    width = len(spec.columns)
    sources = [
        [name for name in spec.sources if any(name in entry.published for entry in entries[start::width])]
        for start in range(width)
    ]
    header = ["", *(label for column, own in zip(spec.columns, sources, strict=True) for label in (column.label, *own))]
    departures = dict.fromkeys(text for entry in entries for text in entry.departures)
    shared = [text for text in departures if all(text in entry.departures for entry in entries)]
    marks = {text: number for number, text in enumerate((text for text in departures if text not in shared), 1)}
    rows = []
    for start in range(0, len(entries), width):
        cells = (
            _cells(spec, entry, own, marks) for entry, own in zip(entries[start : start + width], sources, strict=True)
        )
        rows.append([entries[start].row.label, *(cell for each in cells for cell in each)])

    named = dict.fromkeys(entry.measured.label for entry in entries if entry.measured)
    seeds = f"{len(spec.seeds)} seeds and the test items" if len(spec.seeds) > 1 else "the test items"
    if not any(entry.measured and entry.measured.has_items for entry in entries):
        seeds = f"{len(spec.seeds)} seeds alone" if len(spec.seeds) > 1 else "seeds, where there are several"
    metrics = ", ".join(named).replace("test/", "Test ", 1).replace(", test/", ", ")
    notes = [f"{metrics}, ± a 95 % interval over {seeds}. Bold: within noise of the best in its column."]
    if len(spec.seeds) == 1 and any(entry.arm and entry.arm.trains for entry in entries):
        notes.append("With one seed, training noise is unmeasured.")
    for name, source in spec.sources.items():
        unlike = f" Not like for like: {source.differs}" if source.differs else ""
        notes.append(f"{name}: published in {source.citation}, with ours minus it in brackets.{unlike}")
    notes += [*shared, *(f"[{number}] {text}" for text, number in marks.items())]
    notes += caveats([entry.arm for entry in entries if entry.arm])
    return Section(spec.title, header, rows, notes)


def _cells(spec: TableSpec, entry: Entry, sources: list[str], marks: dict[str, int]) -> list[str]:
    if not (ours := entry.ours):
        return ["failed", *(f"{entry.published[name]:g}" if name in entry.published else "" for name in sources)]
    own = with_interval(ours) + "".join(f" [{marks[text]}]" for text in entry.departures if text in marks)
    beside = {}
    for name, figure in entry.published.items():
        remark = ", reproduced" if entry.status(spec, name) == "reproduced" else ""
        beside[name] = f"{figure:g} ({ours.value - figure:+.{decimals(ours)}f}{remark})"
    return [Bold(own) if entry.is_best else own, *(beside.get(name, "") for name in sources)]


def _csv(spec: TableSpec, entries: list[Entry]) -> str:
    """A line for each cell and source."""
    writer = csv.DictWriter(content := io.StringIO(), CSV_HEADER, lineterminator="\n")
    writer.writeheader()
    for entry in entries:
        sources: list[str | None] = [*entry.published] or [None]
        for source in sources:
            line: dict[str, object] = {
                "row": entry.row.label,
                "column": entry.column.label,
                "status": entry.status(spec, source),
            }
            if source:
                line |= {"published": entry.published[source], "source": spec.sources[source].citation}
            if entry.arm and entry.measured and (ours := entry.ours):
                line |= {"metric": entry.measured.key, "mean": ours.value, "best": entry.is_best}
                line |= {"lower": ours.value - ours.half_width, "upper": ours.value + ours.half_width}
                line |= {"seeds": len(entry.arm.runs), "runs": " ".join(run.id for run in entry.arm.runs)}
                line["caveats"] = "; ".join(caveats([entry.arm]))
                line |= {"difference": ours.value - entry.published[source]} if source else {}
            writer.writerow({key: as_text(value) if isinstance(value, str) else value for key, value in line.items()})
    return content.getvalue()
