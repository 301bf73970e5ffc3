"""The real command line, on a machine that fails and with files from strangers."""

import contextlib
import errno
import json
import multiprocessing
import os
import pickle
import runpy
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from illposed.lab.records.outputs import Outputs
from illposed.lab.tracking.store import Store
from illposed.lab.training import interrupts

PTMAP = ["run", "experiment=ptmap", "data.episodes=20", "tracking=none"]
N2N = ["run", "experiment=n2n", "model.crop=16", "model.widths=[4,4]", "data.test_side=32", "trainer.max_steps=60"]
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX")
EAGER_CLI = """
import os, sys
from illposed import cli
from illposed.lab.training import callbacks
callbacks.CHECKPOINT_SECONDS, callbacks.MOST_TIME_ON_CHECKPOINTS = 0.2, 0.5
os.environ.update(environment)
sys.argv = ["illposed", *arguments]
cli.main()
"""


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.slow
@posix
@pytest.mark.parametrize("method", ["mdn", "ptmap", "n2n"])
def test_ten_kills_at_random_moments_change_nothing(small_mdn, tmp_path, mlflow_runs, method):
    command = {"mdn": [*small_mdn, "model.steps=400"], "ptmap": [*PTMAP[:2], "data.episodes=1500"], "n2n": N2N}[method]
    (script := tmp_path / "eager.py").write_text(EAGER_CLI, encoding="utf-8")
    context = multiprocessing.get_context("forkserver")  # so that kills fall on the work, and not on the imports
    context.set_forkserver_preload(
        ["illposed.lab.training.engine", "illposed.lab.reports.figures", "torch._dynamo", "mlflow"]
    )

    def run(folder, seconds=None):
        given = {"arguments": command, "environment": {"ILLPOSED_OUTPUTS": str(tmp_path / folder)}}
        process = context.Process(target=runpy.run_path, args=(str(script), given))
        process.start()
        started = time.monotonic()
        process.join(seconds)
        process.kill()
        process.join()
        return process.exitcode, time.monotonic() - started

    code, seconds = run("whole")
    expected, codes = Outputs(tmp_path / "whole").runs()[0].result["metrics"], []
    for number, share in enumerate((np.arange(10) + np.random.default_rng(0).random(10)) / 10):
        codes.append(run(f"killed{number}", 0.9 * share * seconds)[0])
        assert run(f"killed{number}")[0] == code == 0
        (finished,) = (outputs := Outputs(tmp_path / f"killed{number}")).runs()
        assert finished.result["metrics"] == expected
        assert [each.info.status for each in mlflow_runs(Store(outputs).uri)] == ["FINISHED"]
    assert -signal.SIGKILL in codes


@posix
def test_a_full_disk_is_named_and_loses_nothing(cli, small_mdn, lakes, clusters):
    import resource

    @contextlib.contextmanager
    def room_for(size):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    command, full = [*N2N, "tracking=none"], os.strerror(errno.EFBIG)
    earlier = cli(*command, "seed=1").run
    for size in (6000, 60_000):  # too little for the checkpoint, and then for a figure
        with room_for(size):
            assert cli(*command).refused(full)
    assert cli(*command).run.result["resumed_from_step"] == 60

    Image.fromarray(np.random.default_rng(0).integers(256, size=(99, 99), dtype=np.uint8)).save("noisy.png")
    for output, verb in {
        "answer.png": ("predict", earlier.id, "noisy.png"),
        "answer.csv": ("predict", cli(*small_mdn, "tracking=none").run.id, lakes),
        "answer.tsv": ("classify", clusters, clusters),
    }.items():
        Path(output).write_bytes(b"earlier")
        with room_for(500):
            assert cli(*verb, "-o", output).refused(full)
    assert [file.read_bytes() for file in Path().glob("*answer*")] == [b"earlier"] * 3


def test_weights_of_another_model_are_refused(cli, small_mdn, lakes):
    narrow, wide = (cli(*small_mdn, "tracking=none", f"model.width={width}").run for width in (4, 8))
    shutil.copyfile(*(next(run.model.rglob("weights.safetensors")) for run in (wide, narrow)))
    assert cli("predict", narrow.id, lakes, "-o", "estimates.csv").refused("does not fit")


@posix
def test_a_read_only_outputs_folder_still_answers(cli, outputs):
    powerless = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    if powerless and not (
        shutil.which("setpriv") and subprocess.run([*powerless, "true"], check=False).returncode == 0
    ):
        pytest.skip("needs setpriv, to keep root from writing")
    run = cli(*PTMAP).run

    def attempt(*arguments):
        return subprocess.run(
            [*powerless, sys.executable, "-m", "illposed", *arguments], capture_output=True, text=True, check=False
        )

    subprocess.run(["chmod", "-R", "a-w", outputs.root], check=True)
    try:
        again, listed, new = attempt(*PTMAP), attempt("runs"), attempt(*PTMAP, "seed=1")
    finally:
        subprocess.run(["chmod", "-R", "u+w", outputs.root], check=True)
    assert run.id in again.stdout and run.id in listed.stdout
    assert new.returncode and "Permission denied" in new.stderr and "Traceback" not in new.stderr


def test_crafted_features_and_checkpoints_run_no_code(cli, outputs, monkeypatch):
    np.savez("trap.npz", features=np.array([Trap()]), labels=[0])
    np.save("trap.npy", np.array([Trap()]))
    Path("trap.plk").write_bytes(pickle.dumps({0: [Trap()]}))
    for file in ("trap.npz", "trap.npy", "trap.plk"):
        assert cli(*PTMAP, "data=ptmap/features", f"data.path={file}").refused(file)
    with monkeypatch.context() as patch:
        patch.setattr(interrupts, "is_requested", lambda: True)
        cli(*N2N, "tracking=none")
    torch.save({"state_dict": Trap()}, outputs.runs()[0].checkpoint)
    assert "cannot be read" in cli(*N2N, "tracking=none").err
    assert not Path("sprung").exists()


def test_a_strangers_run_folder_runs_no_code(cli, outputs, clusters, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("trap.py").write_text("import os\nos.mkdir('sprung')", encoding="utf-8")
    own, theirs = (cli(*PTMAP, f"model.beta={beta}").run for beta in (0.5, 1))
    config, origin = theirs.folder / "config.yaml", theirs.folder / "provenance.json"
    config.write_bytes(config.read_bytes().replace(b"illposed.ptmap.config", b"trap"))
    verbs = [["runs"], ["clean"], ["compare", own.id, theirs.id], ["report", theirs.id]]
    verbs += [["classify", clusters, clusters, "-o", "labels.csv", "--run", theirs.id]]
    assert [cli(*verb).code for verb in verbs] == [0] * 5
    monkeypatch.setattr("typer.confirm", lambda *question, **options: False)
    assert cli("rerun", theirs.id).refused("Nothing was run")

    origin.write_text(json.dumps(theirs.provenance | {"method": "trap"}), encoding="utf-8")
    assert cli("compare", own.id, theirs.id).code == 0
    config.write_text("!!python/object/apply:os.mkdir [sprung]", encoding="utf-8")
    assert cli("compare", own.id, theirs.id).refused("not plain YAML")
    assert not Path("sprung").exists()


def test_an_archive_is_judged_by_what_it_unpacks_to(cli, monkeypatch):
    monkeypatch.setattr("illposed.ptmap.data.features.ARRAY_BYTES", 10**6)
    monkeypatch.setattr("illposed.core.io.tables.sources.TABLE_BYTES", 10**6)
    for name in ("bomb.npz", "bomb.xlsx"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("features.npy", bytes(2 * 10**6))
        assert cli(*PTMAP, "data=ptmap/features", f"data.path={name}").refused(name, "limit")


def test_odd_paths_work_in_every_verb(cli, small_mdn, lakes, clusters):
    (odd := Path("湖, a=b (1)")).mkdir()
    table, features = (shutil.copy(file, odd / f"x=1, é {file.name}") for file in (lakes, clusters))
    run = shutil.copytree(cli(*small_mdn, f"data.path={table}", "tracking=none").folder, odd / "run, 1")
    verbs = [["predict", run, table, "-o", odd / "出, 1.csv"], ["report", run, "-o", odd / "a=b.html"], ["rerun", run]]
    verbs += [["compare", run, "-o", odd / "c, d.html"], ["classify", features, features, "-o", odd / "l, 1.csv"]]
    verbs += [
        ["table", "ptmap/beta", "data=ptmap/features", f"data.path={features}", "data.episodes=2", "tracking=none"]
    ]
    assert [(verb[0], finished.err) for verb in verbs if (finished := cli(*verb)).code] == []


@pytest.mark.slow
def test_nothing_opens_a_connection(spawn, small_mdn, lakes, clusters, tmp_path, monkeypatch):
    (spy := tmp_path / "spy").mkdir()
    (spy / "sitecustomize.py").write_text(
        "import sys\n"
        "def refuse(event, details):\n"
        "    if event in ('socket.connect', 'socket.sendto', 'socket.getaddrinfo', 'socket.gethostbyname'):\n"
        "        print('CONNECTION', details, file=sys.stderr)\n"
        "        raise OSError\n"
        "sys.addaudithook(refuse)\n",
        encoding="utf-8",
    )
    monkeypatch.setenv("PYTHONPATH", str(spy))
    for name in ("CI", "GITHUB_ACTIONS", "PYTEST_CURRENT_TEST", "MLFLOW_DISABLE_TELEMETRY"):  # each hushes MLflow
        monkeypatch.delenv(name, raising=False)
    search = ["run", "-m", "experiment=ptmap", "search=ptmap/beta", "search.trials=2", "data.episodes=9"]
    verbs = [[*small_mdn, "name=lakes"], N2N, search, ["predict", "lakes", lakes, "-o", "a.csv"]]
    for verb in [*verbs, ["classify", clusters, clusters, "-o", "b.csv"]]:
        finished = spawn(*verb).finish()
        assert (finished.code, "CONNECTION" in finished.err) == (0, False), finished.err
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
    assert "CONNECTION" in spawn(*small_mdn).finish().err
