"""Through a real Slurm: `scripts/slurm scripts/test -m slow tests/lab/test_slurm.py`."""

import os
import subprocess

import pytest

from illposed.lab.records.sweep import Sweep

pytestmark = [pytest.mark.slow, pytest.mark.skipif("SLURM_CONF" not in os.environ, reason="needs scripts/slurm")]
SLURM = ["-m", "hydra/launcher=submitit_slurm"]
PTMAP = ["run", *SLURM, "experiment=ptmap", "data.episodes=50"]


@pytest.fixture
def outputs_name():
    return "out puts"


def test_a_grid(spawn, mlflow_runs):
    sweep = Sweep(spawn(*PTMAP, "model.beta=0.5,1").finish().folder)
    assert len(sweep.results()) == len(list(sweep.folder.glob("launcher/.submitit/*/*result.pkl"))) == 2
    assert [each.info.status for each in mlflow_runs()] == ["FINISHED"] * 3
    assert "2 already finished" in spawn(*PTMAP, "model.beta=0.5,1").finish().err


def test_a_search(spawn):
    sweep = Sweep(spawn(*PTMAP, "search=ptmap/beta", "search.trials=8", "search.workers=2").finish().folder)
    assert [run.state for run in sweep.runs()] == ["finished"] * 9


def test_a_job_on_two_devices_is_one_run(spawn, mlflow_runs):
    small = ["experiment=n2n", "model.widths=[4,4]", "data.test_side=32", "trainer.max_steps=20"]
    (run,) = Sweep(spawn("run", *SLURM, *small, "trainer.devices=2").finish().folder).results()
    assert run.result["steps"] == 20
    assert [each.info.status for each in mlflow_runs()] == ["FINISHED"] * 2  # the run's and the sweep's


def test_a_requeued_job_finishes_from_its_checkpoint(spawn, small_mdn, outputs):
    process = spawn(*small_mdn, *SLURM, "trainer.max_time=00:00:00:20")
    process.wait_until(lambda: any(run.checkpoint.exists() for run in outputs.runs()))
    job = subprocess.check_output(["squeue", "--noheader", "--format=%i"], text=True).strip()
    subprocess.run(["scontrol", "requeue", job], check=True)
    process.wait_until(
        lambda: subprocess.check_output(["squeue", "--noheader", "--format=%T"], text=True).strip() == "PENDING"
    )
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)  # in place of two minutes' wait
    (run,) = Sweep(process.finish().folder).results()
    assert 0 < run.result["resumed_from_step"] < run.result["steps"]


def test_a_job_that_dies_is_noticed_without_accounting(spawn, small_mdn, outputs):
    process = spawn(*small_mdn, *SLURM, "trainer.max_time=00:00:05:00")
    process.wait_until(outputs.runs)
    job = subprocess.check_output(["squeue", "--noheader", "--format=%i"], text=True).strip()
    subprocess.run(["scancel", "--signal=KILL", job], check=True)
    assert process.finish().refused("left the queue", job)
