"""The functions at the top of the package."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import illposed

PTMAP = ["experiment=ptmap", "data.episodes=5", "tracking=none"]


def test_importing_the_package_imports_nothing_else():
    script = "import sys; before = set(sys.modules); import illposed; print(*set(sys.modules) - before)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names] == ["illposed"]


def test_a_run_from_python_is_the_command_lines(cli, small_mdn, lakes, capsys):
    state, arguments = torch.get_rng_state(), list(sys.argv)
    run = illposed.run(*small_mdn[1:], "tracking=none", name="small one, 1e3", **{"model.width": np.int64(8)})
    assert (capsys.readouterr().out, sys.argv, "ILLPOSED_FORCE_SINCE" in os.environ) == ("", arguments, False)
    assert torch.equal(state, torch.get_rng_state())
    assert cli(*small_mdn, "model.width=8", "tracking=none").folder == run.folder
    assert run == illposed.find("small one, 1e3") == illposed.find(run.id[:6]) == illposed.find(run.folder)
    assert (run.config["model"]["width"], len(run.scores), run.curves.step.max()) == (8, 30, 40)
    assert (
        illposed.load(run)
        .predict(pd.read_csv(lakes))
        .Chla_estimate.equals(illposed.load(run.folder / "model").predict(pd.read_csv(lakes)).Chla_estimate)
    )
    (listed,) = json.loads(cli("runs", "--json").out)
    assert (listed["id"], listed["metrics"], listed["config"]) == (run.id, run.metrics, run.config)
    with pytest.raises(ValueError, match=r"Did you mean model\.width"):
        illposed.run("experiment=mdn", "model.widht=3")


def test_a_sweep_is_a_data_frame(outputs):
    assert illposed.runs().empty
    grid = illposed.run("-m", *PTMAP, "model.beta=0.25,1", name="betas")
    illposed.run(*PTMAP)
    pd.testing.assert_frame_equal(grid, illposed.runs("betas"))
    assert (grid["model.beta"].tolist(), len(illposed.runs())) == ([0.25, 1], 3)
    assert grid["test/accuracy"][1] == illposed.find(grid.id[1]).metrics["test/accuracy"]


def test_an_edited_file_is_imported_again(own_file, tmp_path):
    own_file("mine.py", "def score(truth, found): return 1")
    first = illposed.run(*PTMAP, "metrics.own=mine.score")
    (tmp_path / "mine.py").write_text("def score(truth, found): return 2", encoding="utf-8")
    second = illposed.run(*PTMAP, "metrics.own=mine.score")
    assert (first.metrics["test/own"], second.metrics["test/own"]) == (1, 2)


NOTEBOOK = """
from pathlib import Path
def write(value): Path("mine.py").write_text(f"def score(truth, found): return {value}")
write(1)
import illposed, mine
for value in (2, 3):
    write(value)
    runs = illposed.run("-m", *PTMAP, "metrics.own=mine.score", "seed=0,1", f"hydra/launcher={LAUNCHER}")
    print(runs["test/own"].mean())
"""


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_neither_a_notebook_nor_its_workers_run_an_old_version(outputs, launcher):
    script = f"PTMAP, LAUNCHER = {PTMAP}, {launcher!r}\n{NOTEBOOK}"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["2.0", "3.0"]
