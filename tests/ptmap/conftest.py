import importlib
import sys
from pathlib import Path

import pytest


@pytest.fixture
def write(outputs, monkeypatch, tmp_path):
    """Writes a file of the user's, and forgets what was imported from their folder, as a new process would."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("ILLPOSED_YES", raising=False)
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]
        importlib.invalidate_caches()

    def put(name, text):
        Path(name).write_text(text, encoding="utf-8")
        forget()
        for memory, empty in (("_contents", {}), ("_executed", set()), ("_followed", set())):
            monkeypatch.setattr(f"illposed.lab.records.source.{memory}", empty)

    yield put
    forget()


@pytest.fixture
def folders(outputs, bursts):
    """Three sets of tiny images, each of three classes."""
    for seed, name in enumerate(("base", "novel", "new")):
        bursts(name, scenes=3, frames=4, seed=seed, side=16)
