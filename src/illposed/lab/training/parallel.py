"""One run on several devices of a node, under Lightning's DDP.

The process that owns the record leads: it alone validates, saves, tests and writes. It starts a helper for each further
device, and they share nothing but gradients and the clock.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy

from illposed.core.errors import UserError
from illposed.core.learner import quiet_lightning
from illposed.lab.config.job import Job, Placement, check
from illposed.lab.tracking.subprocesses import Leader, helping


class _Started(LightningEnvironment):
    @property
    def creates_processes_externally(self) -> bool:
        return True


class Led(DDPStrategy):
    def __init__(self) -> None:
        super().__init__(cluster_environment=_Started(), find_unused_parameters=True, broadcast_buffers=False)

    def barrier(self, name: Any = None, *arguments: Any, **options: Any) -> None:
        if name != "Trainer.save_checkpoint":  # the leader saves alone, when its own clock says so
            super().barrier(name)


@contextmanager
def with_helpers(job: Job, placement: Placement, checkpoint: Path | None) -> Iterator[None]:
    count = job.trainer.devices
    if placement.device == "mps" or (placement.device == "cuda" and count > torch.cuda.device_count()):
        raise UserError(f"There are not {count} {placement.device} devices here. Lower trainer.devices.")
    with ExitStack() as stack:
        meeting = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "store"
        order: dict[str, Any] = {"job": job.resolved(), "placement": asdict(placement), "meeting": str(meeting)}
        order |= {"checkpoint": checkpoint and str(checkpoint)}
        ranks = stack.enter_context(ExitStack())
        for helper in [ranks.enter_context(helping(__name__, order | {"rank": rank})) for rank in range(1, count)]:
            helper.answer()
        with _joined(0, count, placement, meeting), ranks:  # they end first: they may be waiting for another step
            yield


@contextmanager
def _joined(rank: int, count: int, placement: Placement, meeting: Path) -> Iterator[None]:
    """They meet through a file and talk over loopback, so no port is opened to the network."""
    threads, environment = torch.get_num_threads(), dict(os.environ)
    loopback = {"linux": "lo", "darwin": "lo0"}.get(sys.platform)
    os.environ.update(dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), loopback) if loopback else {})
    os.environ["LOCAL_RANK"] = str(rank)
    torch.set_num_threads(max(1, threads // count))
    backend = "nccl" if placement.device == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, meeting.as_uri(), rank=rank, world_size=count)
    try:
        yield
    finally:
        if backend == "nccl":  # whose orderly end would wait for every process
            torch.distributed.distributed_c10d._abort_process_group()
        else:
            torch.distributed.destroy_process_group()
        torch.set_num_threads(threads)
        os.environ.clear()
        os.environ.update(environment)


def serve(leader: Leader) -> None:
    from illposed.lab.training import engine

    order = leader.order
    job, placement = check(order["job"]), Placement(**order["placement"])
    module = engine.build(job, data := job.data.build())
    leader.answer("ready")
    with _joined(order["rank"], job.trainer.devices, placement, Path(order["meeting"])), quiet_lightning():
        trainer = engine.make_trainer(job, module, placement, bool(data.val), [], Led(), val_check_interval=2**62)
        trainer.fit(module, datamodule=data, ckpt_path=order["checkpoint"], weights_only=True)
