"""Settings for the whole process, which spare a command seconds in starting, allocating and ending.

Two of them reach into other libraries. Each saves over a second a command, is bound to the versions that it knows, and
has a test that fails if it stops working. docs/benchmarks.md has the measurements.
"""

import atexit
import ctypes
import gc
import logging
import platform
import sys
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.metadata import version
from types import ModuleType
from typing import Any

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, KEPT_BYTES = -1, -3, 2**28  # of malloc.h
LEAST_GLIBC = (2, 35)
DEFERRABLE = "1.9."  # the releases of torchmetrics whose insides `_Deferred` knows
LIGHTNING_NEEDS = {"__version__": "__about__", "Metric": "metric", "MetricCollection": "collections"}


def hasten() -> None:
    """Makes this process faster. The command line calls it, and a script may, before it imports Lightning."""
    gc.set_threshold(50_000)  # imports make millions of lasting objects, which the default would scan over and over
    atexit.register(gc.freeze)  # and scan again on the way out
    _keep_freed_memory()
    if _Deferred not in sys.meta_path:
        sys.meta_path.insert(0, _Deferred)


def _keep_freed_memory() -> None:
    """By default glibc gives a large tensor's memory back to the system, and each new one then faults in fresh pages.

    Before 2.35 it refuses so high a threshold for mapping, and the other setting alone would make matters far worse.
    """
    name, release = platform.libc_ver()
    if name == "glibc" and tuple(map(int, release.split(".")[:2])) >= LEAST_GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, KEPT_BYTES):
            mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


class _Deferred(SourceFileLoader):
    """Lightning imports torchmetrics for three names, and with it torchvision, transformers and much of SciPy.

    This loads the same package, but runs its `__init__` only when some other name is asked for.
    """

    @classmethod
    def find_spec(cls, name: str, *context: Any) -> Any:
        if name == "torchmetrics" and (spec := PathFinder.find_spec(name)) and version(name).startswith(DEFERRABLE):
            spec.loader = cls(name, str(spec.origin))
            return spec
        return None

    def exec_module(self, package: ModuleType) -> None:
        def missing(name: str) -> Any:
            if name in LIGHTNING_NEEDS:
                return getattr(import_module(f"torchmetrics.{LIGHTNING_NEEDS[name]}"), name)
            if name.startswith("_") and name != "__all__":  # something is inspecting every module
                raise AttributeError(name)
            del package.__getattr__
            SourceFileLoader.exec_module(self, package)
            return getattr(package, name)

        vars(package).update(__getattr__=missing, _logger=logging.getLogger("torchmetrics"))
        import_module("torchmetrics.utilities")  # first, as its circular imports require
