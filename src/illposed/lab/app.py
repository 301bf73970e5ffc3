"""`illposed run`, as a Hydra app."""

import os
import sys

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from illposed.core.errors import UserError
from illposed.lab.overrides import CONF, explain, plain_config, protect, refuse_shadowing, split_options

INSPECTING = {"-c", "--cfg", "-h", "--help", "-i", "--info"}


def run_app(arguments: list[str]) -> None:
    refuse_shadowing(arguments)
    options, overrides = split_options(arguments)
    multirun = bool({"-m", "--multirun"} & set(options))
    if any(each.startswith(("search=", "table=")) for each in overrides) and not INSPECTING & set(options):
        multirun, options = True, ["-m", *options]
    sys.argv[1:] = [*(protect(override, multirun) for override in overrides), *options]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us as they are
    mistakes: list[Exception] = []

    def task(config: DictConfig) -> None:
        try:
            run_one(config)
        except (UserError, OSError) as error:
            mistakes.append(error)  # Hydra would put a line of its own in front

    try:
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error) from error
    if mistakes:
        raise mistakes[0]


def run_one(config: DictConfig) -> None:
    from illposed.lab.config import check
    from illposed.lab.outputs import Outputs
    from illposed.lab.runner import Runner, Workbench
    from illposed.lab.summary import summary
    from illposed.lab.tracking import Mirror

    if "search" in config or "table" in config:
        raise UserError("A search or a table is a sweep: add -m, and leave hydra/sweeper as it is.")
    job, outputs = check(plain_config(config)), Outputs.from_environment()
    runner = Runner(job, Workbench(outputs, Mirror(outputs, job.tracking.enabled, job.tracking.experiment)))
    run = runner.finish()
    print(summary(run, runner.computed, job.method.predict_arguments))
    print(run.folder)
