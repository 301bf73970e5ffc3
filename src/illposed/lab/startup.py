"""Settings for the whole process, which spare a command seconds in starting, allocating and ending."""

import atexit
import ctypes
import gc
import logging
import platform
import sys
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, KEPT_BYTES = -1, -3, 2**28  # of malloc.h
DEFERRABLE = "1.9."  # the releases of torchmetrics whose insides `_deferred_torchmetrics` knows
LIGHTNING_NEEDS = {"__version__": "__about__", "Metric": "metric", "MetricCollection": "collections"}


def hasten() -> None:
    """For a process of our own. A library leaves its caller's interpreter alone."""
    gc.set_threshold(50_000)  # imports make millions of lasting objects, which the default would scan over and over
    atexit.register(gc.freeze)  # and scan again on the way out
    if platform.libc_ver()[0] == "glibc":  # or each large tensor is fresh pages, a third of a prediction's time
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, KEPT_BYTES)
    if "torchmetrics" not in sys.modules and version("torchmetrics").startswith(DEFERRABLE):
        sys.modules["torchmetrics"] = _deferred_torchmetrics()


def _deferred_torchmetrics() -> ModuleType:
    """Lightning imports it for three names, and with it torchvision, transformers and much of SciPy.

    This is the same package, whose `__init__` runs only when some other name is asked for.
    """
    spec: Any = find_spec("torchmetrics")
    package = module_from_spec(spec)

    def missing(name: str) -> Any:
        if name in LIGHTNING_NEEDS:
            import_module("torchmetrics.utilities")  # first, as its circular imports require
            return getattr(import_module(f"torchmetrics.{LIGHTNING_NEEDS[name]}"), name)
        if name.startswith("_") and name != "__all__":  # something is inspecting every module
            raise AttributeError(name)
        del package.__getattr__
        spec.loader.exec_module(package)
        return getattr(package, name)

    vars(package).update(__getattr__=missing, _logger=logging.getLogger("torchmetrics"))
    return package
