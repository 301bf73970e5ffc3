import io
import logging
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("needs the real data sets in ../shared/data")
    return REAL_DATA


@pytest.fixture
def outputs_name():
    return "out puts%20?"


@pytest.fixture
def outputs(tmp_path, monkeypatch, outputs_name):
    from illposed.lab.records.outputs import Outputs

    monkeypatch.setenv("ILLPOSED_OUTPUTS", str(tmp_path / outputs_name))
    monkeypatch.setenv("ILLPOSED_DATA", str(tmp_path / "named data"))
    monkeypatch.chdir(tmp_path)
    return Outputs.from_environment()


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def folder(self):
        assert self.code == 0, self.err
        return Path(self.out.splitlines()[-1])

    @property
    def run(self):
        from illposed.lab.records.run import Run

        return Run(self.folder)

    def refused(self, *words):
        assert self.code != 0
        assert "Traceback" not in self.err
        message = self.err.partition("error: ")[2]
        assert all(word in message for word in words), self.err
        return len(message.splitlines()) <= 8


@pytest.fixture
def cli(outputs, monkeypatch, capsys):
    """The real entry point, in this process, which spares each call the import of Lightning."""
    from illposed.cli import main

    def call(*arguments, typed=""):
        monkeypatch.setattr(sys, "argv", ["illposed", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        logging.getLogger("illposed").handlers.clear()
        out, err = capsys.readouterr()
        code = stop.value.code or 0
        return Finished(1, out, err + code) if isinstance(code, str) else Finished(code, out, err)

    return call


@pytest.fixture
def spawn(outputs):
    """The real entry point, in a process of its own."""
    started = []

    class Process(subprocess.Popen):
        def finish(self):
            out, err = self.communicate(timeout=240)
            return Finished(self.returncode, out, err)

        def wait_until(self, condition):
            deadline = time.monotonic() + 120
            while not condition():
                assert self.poll() is None, self.finish().err
                assert time.monotonic() < deadline
                time.sleep(0.02)

    def start(*arguments, python=()):
        command = [sys.executable, *python, "-m", "illposed", *map(str, arguments)]
        started.append(Process(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def lakes(tmp_path):
    from illposed.water.simulation import simulate

    table = simulate(150, seed=1).round(7)
    table.insert(0, "station", [f"{row:03}" for row in range(len(table))])
    table.insert(1, "lake", [f"Lake {row % 15}" for row in range(len(table))])
    table.to_csv(tmp_path / "lakes.csv", index=False)
    return tmp_path / "lakes.csv"


@pytest.fixture
def small_mdn(lakes):
    data = ["data=mdn/table", f"data.path={lakes}", "data.targets=[Chla,TSS]", "data.folds=1"]
    return ["run", "experiment=mdn", *data, "model.members=2", "model.layers=2", "model.width=16", "model.steps=40"]


@pytest.fixture
def fit():
    """A plain Trainer, as in a notebook."""
    import pytorch_lightning as pl

    def train(module, data, steps, **options):
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        trainer = pl.Trainer(
            accelerator="cpu", max_steps=steps, limit_val_batches=0, enable_model_summary=False, **quiet, **options
        )
        trainer.fit(module, datamodule=data)
        return module

    return train


@pytest.fixture
def read_text_table():
    return lambda path, **options: pd.read_csv(path, dtype=str, keep_default_na=False, **options)


@pytest.fixture
def bursts(tmp_path):
    """Writes `folder/<scene>/<frame>.png`, and returns the clean pictures by their scenes."""
    from PIL import Image

    def write(folder, scenes=2, frames=3, seed=0, side=32):
        draws, clean = np.random.default_rng(seed), {}
        for scene in (f"s{seed}{number}" for number in range(scenes)):
            coarse = Image.fromarray(draws.integers(40, 200, (5, 5), dtype=np.uint8))
            clean[scene] = np.asarray(coarse.resize((side, side)))
            (tmp_path / folder / scene).mkdir(parents=True)
            for frame in range(frames):
                noisy = draws.poisson(clean[scene]).clip(0, 255).astype(np.uint8)
                Image.fromarray(noisy).save(tmp_path / folder / scene / f"{frame}.png")
        return clean

    return write


@pytest.fixture
def small_n2n():
    return ["run", "experiment=n2n", "model.widths=[4,4]", "model.crop=16", "trainer.max_steps=4", "tracking=none"]


@pytest.fixture
def clusters(tmp_path):
    """A feature file of twelve overlapping classes."""
    generator = np.random.default_rng(0)
    labels = np.arange(12).repeat(30)
    features = np.abs(generator.normal(size=(12, 64))[labels] + 0.9 * generator.normal(size=(360, 64)))
    np.savez(tmp_path / "clusters.npz", features=features.astype(np.float32), labels=labels)
    return tmp_path / "clusters.npz"
