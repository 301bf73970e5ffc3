"""Settings for the whole process, which spare a command seconds in starting, allocating and ending."""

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
DEFERRABLE = "1.9."  # the releases of torchmetrics whose insides `_Deferred` knows
LIGHTNING_NEEDS = {"__version__": "__about__", "Metric": "metric", "MetricCollection": "collections"}


def hasten() -> None:
    """For a process of our own. A library leaves its caller's interpreter alone."""
    gc.set_threshold(50_000)  # imports make millions of lasting objects, which the default would scan over and over
    atexit.register(gc.freeze)  # and scan again on the way out
    if platform.libc_ver()[0] == "glibc":  # or each large tensor is fresh pages, a third of a prediction's time
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, KEPT_BYTES)
    if _Deferred not in sys.meta_path:
        sys.meta_path.insert(0, _Deferred)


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
