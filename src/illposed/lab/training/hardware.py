"""The device and precision for this machine."""

import functools
import os
import platform
import shutil
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from illposed.core.errors import UserError
from illposed.core.io.files import read_json, write_json
from illposed.core.io.hashing import digest_of
from illposed.lab.config.job import Job, Placement


@dataclass(frozen=True)
class Machine:
    """The devices that PyTorch finds here."""

    bfloat16: dict[str, bool]  # for each kind of device, the best first: whether it has the instructions
    gpu: str | None

    @classmethod
    def probe(cls, cache: Path) -> Self:
        import torch

        devices, gpu = {}, None
        if torch.cuda.is_available():
            devices["cuda"], gpu = torch.cuda.is_bf16_supported(including_emulation=False), torch.cuda.get_device_name()
        if torch.backends.mps.is_available():
            devices["mps"] = False
        machine = cls(devices | {"cpu": torch.cpu._is_avx512_bf16_supported()}, gpu)
        if not _probe_file(cache).exists() or read_json(_probe_file(cache)) != asdict(machine):
            write_json(_probe_file(cache), asdict(machine))
        return machine

    @classmethod
    def recall(cls, cache: Path) -> Self:
        """What the last probe found, which spares a repeated command the import of PyTorch."""
        return cls(**read_json(_probe_file(cache))) if _probe_file(cache).exists() else cls.probe(cache)

    def place(self, job: Job) -> Placement:
        wanted = job.trainer.accelerator
        kinds = {"auto": ("cuda", "mps", "cpu"), "gpu": ("cuda", "mps")}.get(wanted, (wanted,))
        device = next((device for device in self.bfloat16 if device in kinds), None)
        if device is None:
            raise UserError(f"PyTorch finds no {wanted} device here. Leave trainer.accelerator at auto.")
        if job.trainer.precision not in ("auto", "32-true") and not job.is_plain:
            if not job.model.trains_in_bfloat16:
                raise UserError("This model computes in float32 only. Leave trainer.precision at auto.")
            if job.trainer.precision.endswith("true"):
                raise UserError("This model keeps its weights in float32. Give trainer.precision=bf16-mixed, or auto.")
        if job.trainer.precision != "auto":
            return Placement(device, job.trainer.precision)
        return Placement(device, "bf16-mixed" if job.model.trains_in_bfloat16 and self.bfloat16[device] else "32-true")

    def describe(self) -> dict[str, Any]:
        import torch

        return {
            "threads": torch.get_num_threads(),
            "system": platform.platform(),
            "cores": os.cpu_count(),
            "gpu": self.gpu,
        }


@functools.cache
def _probe_file(cache: Path) -> Path:
    signs = [platform.node(), version("torch"), shutil.which("nvidia-smi"), os.environ.get("CUDA_VISIBLE_DEVICES")]
    return cache / "machines" / f"{digest_of(signs)}.json"
