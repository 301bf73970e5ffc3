"""The shim through which Hydra finds our sweeper. Every Hydra app in the environment imports it, so it stays light."""

from collections.abc import Sequence
from typing import Any

from hydra.plugins.sweeper import Sweeper


class IllposedSweeper(Sweeper):
    def __init__(self, params: dict[str, str] | None = None, n_trials: int | None = None) -> None:
        self.arguments = [f"{key}={value}" for key, value in (params or {}).items()]
        self.arguments += [f"++search.trials={n_trials}"] if n_trials else []

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context, self.master = hydra_context, config

    def sweep(self, arguments: Sequence[str]) -> None:
        from illposed.lab.sweeps.sweeper import sweep

        sweep(self.hydra_context, self.master, [*self.arguments, *arguments])
