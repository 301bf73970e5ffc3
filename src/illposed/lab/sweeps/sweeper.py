"""What `-m` does: a table, a search or a grid."""

from collections.abc import Sequence
from typing import Any

from omegaconf import DictConfig

from illposed.lab.config.composer import Composer
from illposed.lab.config.job import TrackingConfig, validate
from illposed.lab.config.overrides import plain_config
from illposed.lab.sweeps.launching import Launcher


def sweep(context: Any, master: DictConfig, arguments: Sequence[str]) -> None:
    composer = Composer(context.config_loader, master)
    cells, labels = composer.expand(arguments)
    configs = [composer.compose(cell) for cell in cells]
    launcher = Launcher(context, master, validate(TrackingConfig, plain_config(configs[0].tracking), "tracking"))
    if "table" in configs[0]:
        from illposed.lab.tables.build import run_table

        for cell, config in zip(cells, configs, strict=True):
            name = next(line for line in reversed(cell) if line.startswith("table=")).removeprefix("table=")
            run_table(launcher, composer, name, plain_config(config.table))
    elif "search" in configs[0]:
        from illposed.lab.sweeps.search import run_search

        for cell, config in zip(cells, configs, strict=True):
            run_search(launcher, config, cell)
    else:
        from illposed.lab.sweeps.grid import run_grid

        run_grid(launcher, [plain_config(config) for config in configs], labels)
