"""An arm: the runs of one config under several seeds, with their item scores."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from illposed.core.errors import UserError, suggestion
from illposed.core.io.hashing import digest_of
from illposed.core.protocol import Method, Metric
from illposed.lab.analysis.differences import as_overrides, differing, settings
from illposed.lab.analysis.statistics import Resampled, resample
from illposed.lab.records.run import Run
from illposed.lab.records.sweep import Sweep
from illposed.lab.registry import find_method


@dataclass(frozen=True)
class Measured:
    metric: Metric
    resampled: Resampled
    items: str  # a digest: equal where the test items are the same


@dataclass
class Arm:
    label: str
    runs: list[Run]
    method: Method
    keys: dict[str, str] = field(default_factory=dict)

    @cached_property
    def scores(self) -> list[pd.DataFrame]:
        return [run.scores().sort_values("item", kind="stable") for run in self.runs]

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return {f"test/{metric.name}": metric for metric in self.method.metrics(list(self.scores[0]))}

    @property
    def trains(self) -> bool:
        return "fit" in self.runs[0].provenance["stages"]

    def values(self, key: str) -> np.ndarray:
        return np.array([self.metrics[key](scores) for scores in self.scores])

    def measure(self, key: str) -> Measured:
        if key not in self.metrics:
            raise UserError(f"{self.label} has no metric {key}. {suggestion(key, self.metrics)}")
        metric = self.metrics[key]
        scored = [scores.dropna(subset=list(metric.columns)) for scores in self.scores]
        digests = {self._items(run, scores, metric) for run, scores in zip(self.runs, scored, strict=True)}
        if len(digests) > 1:
            raise UserError(f"The seeds of {self.label} were scored on different items, so they cannot be pooled.")
        groups = scored[0]["group"].to_numpy() if "group" in scored[0] else None
        columns = [np.ascontiguousarray(scores[list(metric.columns)].to_numpy(float).T) for scores in scored]
        return Measured(metric, resample(metric.reduce, columns, groups), digests.pop())

    @staticmethod
    def _items(run: Run, scores: pd.DataFrame, metric: Metric) -> str:
        identifying = scores[[column for column in ("item", "group", *metric.matched_on) if column in scores]]
        content = hashlib.sha256(pd.util.hash_pandas_object(identifying, index=False).to_numpy().tobytes()).hexdigest()
        data = (
            {} if metric.matched_on else {key: value for key, value in settings(run).items() if key.startswith("data.")}
        )
        return digest_of([content, data])


def arms_of(records: Sequence[Run | Sweep], methods: Sequence[Method] = ()) -> list[Arm]:
    """Runs that differ in seed alone are pooled, but never across two sweeps. `methods` need not be registered."""
    pools: dict[tuple[str, str], list[Run]] = {}
    keys = {}
    for record in records:
        for run in record.results() if isinstance(record, Sweep) else [record]:
            if not run.result["headline"].startswith("test/"):
                raise UserError(f"Run {run.id} is a search trial, and has no test scores. Compare its search instead.")
            own = {key: value for key, value in settings(run).items() if key != "seed"}
            pool = (record.name or record.id if isinstance(record, Sweep) else "", digest_of(own))
            keys[pool] = own
            if run not in pools.setdefault(pool, []):
                pools[pool].append(run)
    known, arms = {method.name: method for method in methods}, []
    for (pool, runs), differences in zip(pools.items(), differing(list(keys.values())), strict=True):
        has_twin = sum(other[1] == pool[1] for other in pools) > 1
        label = " ".join(filter(None, [pool[0] * has_twin, as_overrides(differences)])) or runs[0].name or runs[0].id
        name = runs[0].provenance["method"]
        arms.append(Arm(label, runs, known.get(name) or find_method(name), differences))
    return arms
