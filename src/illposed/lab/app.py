"""`illposed run`, as a Hydra app."""

import os
import sys
import textwrap
from pathlib import Path

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from illposed.core.errors import UserError, needs_extra
from illposed.lab.config.overrides import (
    CONF,
    choices,
    config_folder,
    explain,
    plain_config,
    protect,
    refuse_shadowing,
    split_options,
)
from illposed.lab.records.forcing import set_force

INSPECTING = {"-c", "--cfg", "-i", "--info"}
HELP = """Train and test one configuration, or several with -m.

  illposed run experiment=mdn
  illposed run experiment=mdn data=mdn/table data.path=lakes.csv 'data.targets=[Chla,TSS]'
  illposed run experiment=n2n data=n2n/images data.path=photos trainer.max_time=00:00:02:00
  illposed run -m experiment=ptmap model.beta=0.25,0.5,1 data.shots=1,5

A finished run is found, and --force computes it again.
Hydra's own options are listed by --hydra-help. Choose from each group as group=choice:

{groups}

Set any key as key=value. Choose an experiment to see its own keys here:
"""


def run_app(arguments: list[str]) -> None:
    refuse_shadowing(arguments)
    set_force("--force" in arguments)
    options, overrides = split_options([each for each in arguments if each != "--force"])
    if {"-h", "--help"} & set(options):  # Hydra takes seconds to list the groups
        _print_help(config_folder(arguments))
        options = [each for each in options if each not in ("-h", "--help", "-m", "--multirun")] + ["--cfg", "job"]
    if any(each.startswith("hydra/launcher=submitit") for each in overrides):
        with needs_extra("slurm"):
            import submitit  # noqa: F401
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


def _print_help(own: Path | None) -> None:
    groups = ("experiment", "model", "data", "search", "table", "tracking")
    lines = (f"{group}: {', '.join(choices(group) + (choices(group, own) if own else []))}" for group in groups)
    print(
        HELP.format(
            groups="\n".join(textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    ") for line in lines)
        )
    )


def run_one(config: DictConfig) -> None:
    from illposed.lab.config.job import check

    if "search" in config or "table" in config:
        raise UserError("A search or a table is a sweep: add -m, and leave hydra/sweeper as it is.")
    job = check(plain_config(config))  # first, so that a mistake waits for no other import
    from illposed.lab.records.outputs import Outputs
    from illposed.lab.reports.summary import summary
    from illposed.lab.tracking.background import mirror_of_one_run
    from illposed.lab.training.runner import Runner, Workbench

    outputs = Outputs.from_environment()
    with mirror_of_one_run(outputs, job.tracking.enabled, job.tracking.experiment) as mirror:
        runner = Runner(job, Workbench(outputs, mirror))
        run = runner.finish()
    print(summary(run, runner.computed, job.method.predict_arguments))
    print(run.folder)
