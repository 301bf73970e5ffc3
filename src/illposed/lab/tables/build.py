"""Running a table's missing cells, and setting each beside its published figures."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

from omegaconf import DictConfig

from illposed.core.errors import UserError
from illposed.lab.analysis.arms import Arm, Measured
from illposed.lab.analysis.statistics import estimate, holm
from illposed.lab.config.composer import Composer, UnknownKeyError, check_cell_count
from illposed.lab.config.job import check, validate
from illposed.lab.config.overrides import IS_TEXT, plain_config, protect
from illposed.lab.records.sweep import Sweep
from illposed.lab.sweeps.grid import computed_grid, failures
from illposed.lab.sweeps.launching import Launcher
from illposed.lab.tables.entry import Entry
from illposed.lab.tables.formats import publish
from illposed.lab.tables.spec import Column, Row, TableSpec

BUDGETS = ("trainer.max_steps=", "trainer.max_time=")
HARMLESS = ("tracking", "name=", "trainer.enable_progress_bar=", "trainer.accelerator=")


@dataclass(frozen=True)
class _Plan:
    row: Row
    column: Column
    config: DictConfig
    given: list[str]  # those of the user's overrides that this cell has keys for
    shortcuts: list[str]  # the quick budget's overrides that are in force


def run_table(launcher: Launcher, composer: Composer, name: str, settings: dict[str, Any]) -> None:
    spec = validate(TableSpec, settings, "table")
    if any(line.startswith("seed=") for line in spec.given):
        raise UserError("A table has several seeds. Set them as table.seeds=[0,1,2].")
    check_cell_count(len(spec.rows) * len(spec.columns) * len(spec.seeds))
    plans = [_plan(composer, spec, row, column) for row, column in itertools.product(spec.rows, spec.columns)]
    for line in spec.given:
        if not any(line in plan.given for plan in plans):
            composer.compose([*spec.overrides, *plans[0].row.overrides, line])  # raises, with a suggestion
            raise UserError(f"{line} applies to no row of this table.")
    configs = _tuned(launcher, plans)
    cells = [config | {"seed": seed, "name": None} for config in configs for seed in spec.seeds]
    labels = [f"{plan.row.label}, {plan.column.label}, seed {seed}" for plan in plans for seed in spec.seeds]
    with computed_grid(launcher, cells, labels, "table", name) as (sweep, _):
        entries = [
            _entry(spec, plan, _arm(sweep, spec, number, plan, configs[number])) for number, plan in enumerate(plans)
        ]
        for start in range(len(spec.columns)):
            entries[start :: len(spec.columns)] = _with_best(entries[start :: len(spec.columns)])
        publish(spec, entries, failures(sweep), launcher.outputs.root / "tables" / name, sweep)


def _plan(composer: Composer, spec: TableSpec, row: Row, column: Column) -> _Plan:
    parts = (spec, row, column)
    own = [line for part in parts for line in part.under(spec.budget)]
    own = [protect(line, multirun=False) if IS_TEXT.match(line) else line for line in own]
    given = [line for line in spec.given if row.search or not line.startswith("++search.")]
    replaced = tuple(f"{line.partition('=')[0]}=" for line in given) + BUDGETS * any(
        line.startswith(BUDGETS) for line in given
    )
    own = [line for line in own if not line.startswith(replaced)]
    while True:
        try:
            config = composer.compose([*own, *[f"search={row.search}"] * bool(row.search), *given])
        except UnknownKeyError as error:
            if error.line not in given:
                raise UserError(f"In row {row.label}, column {column.label}: {error}") from None
            given.remove(error.line)
        else:
            quick = [line for part in parts for line in part.quick if line in own] if spec.budget == "quick" else []
            return _Plan(row, column, config, given, quick)


def _tuned(launcher: Launcher, plans: list[_Plan]) -> list[dict[str, Any]]:
    """What a search sets aside for validation is set aside in every row, so that all keep the same test items."""
    if not any(plan.row.search for plan in plans):
        return [plain_config(plan.config) for plan in plans]
    from illposed.lab.sweeps.search import search, set_aside_validation

    for plan in plans:
        set_aside_validation(plan.config)
    return [
        search(launcher, plan.config, [*plan.row.overrides, *plan.column.overrides, *plan.given]).config
        if plan.row.search
        else plain_config(plan.config)
        for plan in plans
    ]


def _arm(sweep: Sweep, spec: TableSpec, number: int, plan: _Plan, config: dict[str, Any]) -> Arm | None:
    """None if any seed failed: a mean over the seeds that survived would flatter."""
    members = sweep.members()[number * len(spec.seeds) :][: len(spec.seeds)]
    runs = [run for member in members if (run := sweep.finished_run_of(member))]
    return Arm(plan.row.label, runs, check(config).method) if len(runs) == len(spec.seeds) else None


def _entry(spec: TableSpec, plan: _Plan, arm: Arm | None) -> Entry:
    departures = [f"{plan.row.label}: {plan.row.differs}"] if plan.row.differs else []
    departures += [f"Quick budget: {' '.join(plan.shortcuts)}"] * bool(plan.shortcuts)
    changed = [line for line in plan.given if not line.startswith(HARMLESS)]
    departures += [f"Overridden: {' '.join(changed)}"] * bool(changed)
    departures += [f"{plan.row.label} is tuned on validation data by search={plan.row.search}"] * bool(plan.row.search)
    measured: Measured | None = (
        arm.measure(plan.column.metric or spec.metric or next(iter(arm.metrics))) if arm else None
    )
    return Entry(plan.row, plan.column, arm, measured, departures)


def _with_best(column: list[Entry]) -> list[Entry]:
    """Marks the best, and whatever is within noise of it. Only cells with the same metric and items compete."""
    marked = []
    scored = [
        (place, entry.measured) for place, entry in enumerate(column) if entry.measured and entry.measured.metric.better
    ]
    for contest in {(measured.metric.name, measured.items) for _, measured in scored}:
        rivals = {place: each for place, each in scored if (each.metric.name, each.items) == contest}
        if len(rivals) > 1:
            best = max(
                rivals.values(),
                key=lambda each: each.resampled.values.mean() * (1 if each.metric.better == "higher" else -1),
            )
            others = [place for place, each in rivals.items() if each is not best]
            beaten = holm([estimate(rivals[place].resampled, best.resampled).p_value for place in others])
            marked += [place for place in rivals if place not in itertools.compress(others, beaten)]
    return [replace(entry, is_best=place in marked) for place, entry in enumerate(column)]
