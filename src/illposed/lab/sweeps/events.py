"""Hydra's job callbacks, fired for each cell and trial as a launcher would fire them for a job."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from illposed.lab.records.run import Run


@dataclass(frozen=True)
class JobEvents:
    """With no arguments, this fires nothing."""

    callbacks: Any = None  # Hydra's collection of them
    hydra: DictConfig | None = None  # the sweep's config, less all but its `hydra` node

    def __bool__(self) -> bool:
        return self.callbacks is not None

    def around(self, work: Callable[[], Run], config: dict[str, Any], number: int, overrides: Sequence[str]) -> Run:
        """Does the work. The job's return value is the headline metric of its run."""
        if self.hydra is None:
            return work()
        whole = copy.deepcopy(self.hydra)
        with read_write(whole), read_write(whole.hydra), open_dict(whole), open_dict(whole.hydra):
            whole.merge_with(config)
            whole.hydra.job.id, whole.hydra.job.num, whole.hydra.overrides.task = str(number), number, list(overrides)
        returned = JobReturn(overrides=overrides, cfg=OmegaConf.create(config), hydra_cfg=whole, task_name="illposed")
        self.callbacks.on_job_start(config=whole, task_function=work)
        try:
            run = work()
        except BaseException as error:
            returned.status, returned.return_value = JobStatus.FAILED, error
            raise
        else:
            returned.status, returned.return_value = JobStatus.COMPLETED, run.headline
            returned.working_dir = whole.hydra.runtime.output_dir = str(run.folder)
            return run
        finally:
            self.callbacks.on_job_end(config=whole, job_return=returned)

    # A launcher is given an empty instance in place of Hydra's callbacks: one of its jobs may hold many cells.
    def on_job_start(self, **details: Any) -> None: ...

    def on_job_end(self, **details: Any) -> None: ...
