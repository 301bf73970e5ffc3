"""`illposed compare`: what differs between configs, and what that did."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from illposed.core.errors import UserError
from illposed.core.io.destinations import destination, writing_to
from illposed.core.io.hashing import digest_of
from illposed.lab.analysis.arms import Arm, Measured, arms_of
from illposed.lab.analysis.statistics import Estimate, estimate, holm, over_seeds
from illposed.lab.records.outputs import Outputs
from illposed.lab.records.protection import protecting
from illposed.lab.records.provenance import command_line
from illposed.lab.reports.page import PAGE_ENDINGS, run_figures, write_page
from illposed.lab.reports.sections import Bold, Section
from illposed.lab.reports.terminal import print_sections

MOST_METRICS = 16
SEEDS_ALONE = "± is a 95 % interval over seeds alone: with no score for each item, the test set's noise is left out."


def decimals(found: Estimate) -> int:
    """Two figures of the interval, or four of a value that has none."""
    if found.half_width > 0:
        return min(max(1 - math.floor(math.log10(found.half_width)), 0), 12)
    return min(max(3 - math.floor(math.log10(abs(found.value))), 0), 12) if abs(found.value) > 0 else 2


def with_interval(found: Estimate, sign: str = "") -> str:
    places = decimals(found)
    return f"{found.value:{sign}.{places}f}" + (f" ± {found.half_width:.{places}f}" if found.half_width >= 0 else "")


@dataclass(frozen=True)
class _Line:
    """One arm's row in the comparison of one metric."""

    arm: Arm
    measured: Measured
    baseline: "_Line | None"

    @property
    def difference(self) -> Estimate:
        assert self.baseline
        return estimate(self.measured.resampled, self.baseline.measured.resampled)


def compare(arms: Sequence[Arm], keys: Sequence[str] = ()) -> list[Section]:
    """By default on each arm's headline metric. The baseline of an arm is the first that has the same test items."""
    lines: dict[str, list[_Line]] = {}
    for key in keys or dict.fromkeys(next(iter(arm.metrics)) for arm in arms):
        firsts: dict[str, _Line] = {}
        for arm in [arm for arm in arms if arm.key_of(key)] or arms:
            measured = arm.measure(key)
            line = _Line(arm, measured, firsts.get(measured.items))
            firsts.setdefault(measured.items, line)
            lines.setdefault(key, []).append(line)
    paired = [line for each in lines.values() for line in each if line.baseline]
    significant = dict(zip(map(id, paired), holm([line.difference.p_value for line in paired]), strict=True))
    return [_section(each, significant) for each in lines.values()]


def _section(lines: list[_Line], significant: dict[int, bool]) -> Section:
    rows = []
    baselines = [line for line in lines if not line.baseline]
    for baseline in baselines:
        followers = [line for line in lines if line.baseline is baseline]
        alone = "not paired: its test items differ" if len(lines) > 1 else ""
        rows.append([*_own_cells(baseline), "", "baseline" if followers else alone])
        rows += [
            [*_own_cells(line), with_interval(line.difference, "+"), _verdict(line, significant[id(line)])]
            for line in followers
        ]
    metric, first = lines[0].measured, lines[0].arm
    units = "groups of test items" if first.has_groups else "test items"
    notes = [f"± is a 95 % interval over seeds and {units}." if metric.has_items else SEEDS_ALONE]
    if significant:
        notes.append(
            f"Differences are {'paired by item' if metric.has_items else 'not paired'}. Verdicts, but not "
            f"intervals, are corrected for the number of comparisons, which is {len(significant)} (Holm)."
        )
    if len(baselines) > 1:
        notes.append("Configs whose test items differ are never paired: each is set against the baseline above it.")
    if single := [line.arm for line in lines if len(line.arm.runs) == 1]:
        remedy = (
            "Sweep seed=0,1,2 to measure it." if any(arm.trains for arm in single) else "These models train nothing."
        )
        notes.append(f"With one seed, training noise is unmeasured. {remedy}")
    heading = metric.label + (f", {metric.better} is better" if metric.better else "")
    return Section(heading, ("config", "seeds", "mean", "difference", "verdict"), rows, notes)


def _own_cells(line: _Line) -> list[str]:
    return [line.arm.label, str(len(line.arm.runs)), with_interval(estimate(line.measured.resampled))]


def _verdict(line: _Line, significant: bool) -> str:
    if not significant:
        return "within noise"
    direction, better = "higher" if line.difference.value > 0 else "lower", line.measured.better
    return Bold(direction if better is None else "better" if direction == better else "worse")


def overview(arms: Sequence[Arm]) -> Section:
    keys = list(dict.fromkeys(key for arm in arms for key in arm.metrics))[:MOST_METRICS]
    cells = [[with_interval(over_seeds(arm.values(key))) if key in arm.metrics else "" for key in keys] for arm in arms]
    header, rows = ["config", *keys], [[arm.label, *own] for arm, own in zip(arms, cells, strict=True)]
    if len(keys) > len(arms):
        header, *rows = (list(column) for column in zip(["metric", *keys], *rows, strict=True))
    return Section(
        "All metrics", header, rows, ["Here ± is a 95 % interval over seeds alone, with the test items held fixed."]
    )


def caveats(arms: Sequence[Arm]) -> list[str]:
    """Those of every run. One that does not hold for all says whose it is."""
    holders: dict[str, list[str]] = {}
    for arm in arms:
        for caveat in (caveat for run in arm.runs for caveat in run.caveats):
            holders.setdefault(caveat, []).append(arm.label)
    labels = {arm.label for arm in arms}
    return [
        text if set(own) == labels else f"{text} ({'; '.join(dict.fromkeys(own))})" for text, own in holders.items()
    ]


def comparison_sections(arms: Sequence[Arm], keys: Sequence[str] = ()) -> list[Section]:
    if not arms:
        return []
    labels = caveats(arms)
    sections = [*compare(arms, keys), overview(arms)]
    return [*sections, Section("What the figures rest on", notes=labels)] if labels else sections


def publish_comparison(outputs: Outputs, references: Sequence[str], keys: Sequence[str], typed: str | None) -> None:
    records = [outputs.find_either(reference) for reference in references]
    if not (arms := arms_of(records)):
        raise UserError("None of those has a finished run to compare.")
    runs = [run for arm in arms for run in arm.runs]
    own_page = outputs.root / "comparisons" / f"{digest_of([[run.id for run in runs], keys])}.html"
    page = destination(typed, "comparison.html", PAGE_ENDINGS) if typed else own_page
    with protecting(outputs, [*records, *runs]), writing_to([page]) if typed else nullcontext():
        sections = comparison_sections(arms, keys)
        figures = run_figures({arm.label: arm.runs[0] for arm in arms})
        write_page(page, "Comparison", [*sections, Section(command=command_line()), *figures])
    print_sections(sections)
    print(f"\nReport: {page}")
