"""A record is served only for the code and the data that made it."""

import ast
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from illposed.core.io.places import PACKAGE
from illposed.lab.records.sweep import Sweep
from illposed.lab.records.syntax import analyse
from illposed.lab.training import engine, interrupts
from illposed.mdn.config import SamplesConfig

PTMAP = ["run", "experiment=ptmap", "data.episodes=20", "tracking=none"]
OWN = [*PTMAP, "model=ptmap/own", "model._target_=mine.Cosine"]
MINE = """
import importlib, sys
from illposed.ptmap.config import OwnClassifier
{top}
class Cosine(OwnClassifier):
    def scores(self, support, labels, queries):
        {inside}
        return helper.SIGN * queries @ support.T
"""
IMPORTS = {
    "at the top": ("import helper", "", "helper.py"),
    "in a method": ("", "import helper", "helper.py"),
    "through a package": ("", "from tools import helper", "tools/inner/sign.py"),
    "by a computed name": ("", "helper = importlib.import_module('hel' + 'per')", "helper.py"),
    "by exec": ("", "exec(open('helper.py').read(), vars(helper := type(sys)('h')))", "helper.py"),
    "from another folder": ("", "sys.path.append('lib'); import helper", "lib/helper.py"),
}


@pytest.fixture
def anew(cli, monkeypatch, tmp_path):
    """Runs a command as a new process would see the user's files."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in list(sys.modules):
            if name.partition(".")[0] in ("mine", "helper", "tools"):
                del sys.modules[name]
        importlib.invalidate_caches()
        sys.path_importer_cache.pop("lib", None)

    def call(*arguments):
        forget()
        monkeypatch.setattr("illposed.lab.records.source._contents", {})
        monkeypatch.setattr("illposed.lab.records.source._executed", set())
        monkeypatch.setattr("illposed.lab.records.source._followed", set())
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", list(sys.path))
            return cli(*arguments)

    yield call
    forget()


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize("way", IMPORTS)
def test_the_id_follows_a_helper_however_it_is_imported(anew, way):
    top, inside, file = IMPORTS[way]
    write("mine.py", MINE.format(top=top, inside=inside))
    write("tools/__init__.py", "")
    write("tools/helper.py", "from .inner.sign import SIGN")
    runs = []
    for text in ("SIGN = 1", "SIGN = -1", '"""Prose."""\nSIGN=(1)  # as at first'):
        write(file, text)
        write("unrelated.py", text)
        runs.append(anew(*OWN).run)
    assert runs[0] == runs[2] != runs[1]
    assert runs[0].result["metrics"]["test/accuracy"] > 50 > runs[1].result["metrics"]["test/accuracy"]
    assert (runs[1].folder / "source" / file).read_text(encoding="utf-8") == "SIGN = -1"


def test_every_key_file_and_name_of_the_users_model_counts(anew):
    write(
        "mine.py",
        "from illposed.core.protocol import Input\nfrom illposed.ptmap.config import OwnClassifier\n"
        "def make(sign):\n    class Made(OwnClassifier):\n        steps: int = 0\n        files: list[Input] = []\n"
        "        def scores(self, support, labels, queries): return sign * queries @ support.T\n    return Made\n"
        "Cosine, Far = make(1), make(-1)\n",
    )
    write("a.txt", "1")
    runs = [
        anew(*OWN, *more).run
        for more in ([], ["+model.steps=3"], ["model._target_=mine.Far"], ["+model.files=[a.txt]"])
    ]
    assert anew(*OWN, f"+model.files=[{shutil.copy('a.txt', 'b.txt')}]").run == runs[-1]
    write("a.txt", "2")
    assert len({*runs, anew(*OWN, "+model.files=[a.txt]").run}) == 5


def test_a_late_helper_counts_wherever_its_name_now_leads(anew, monkeypatch):
    write("mine.py", MINE.format(top="", inside=IMPORTS["by a computed name"][1]))
    runs = []
    for sign in (1, -1):
        write(f"v{sign}/helper.py", f"SIGN = {sign}")
        monkeypatch.syspath_prepend(Path(f"v{sign}").absolute())
        runs.append(anew(*OWN).run)
    assert runs[0] != runs[1]


def test_a_helper_in_a_zip_file_counts(anew, monkeypatch):
    write("mine.py", MINE.format(top="import helper", inside=""))
    write("lib/helper.py", "SIGN = 1")
    monkeypatch.syspath_prepend(Path(shutil.make_archive("helpers", "zip", "lib")).absolute())
    assert "helper" in anew(*OWN).run.provenance["source"]


def test_bytecode_of_an_older_version_is_never_run(anew, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write("mine.py", MINE.format(top="import helper", inside=""))
    codes = []
    for text in ("SIGN = +1", "SIGN = -1", "SIGN = -1"):
        write("helper.py", text)
        os.utime("helper.py", (10**9, 10**9))
        codes.append((finished := anew(*OWN)).code)
    assert (codes, finished.run.result["metrics"]["test/accuracy"] < 50) == ([0, 1, 0], True)


def test_a_search_over_files_starts_anew_when_one_changes(cli, clusters):
    write(
        "conf/search/mine.yaml",
        "objectives: maximize headline\ntrials: 1\nspace: {data: {base_path: {choices: [b.npz]}}}",
    )
    found = []
    for seed in (0, 1):
        np.savez("b.npz", features=np.random.default_rng(seed).random((20, 64)), labels=np.arange(20) % 4)
        data = ["data=ptmap/features", f"data.path={clusters}"]
        found.append(cli(*PTMAP, *data, "search=mine", "--config-dir", "conf").folder)
    assert found[0] != found[1]


def test_no_sweep_mixes_two_versions_of_its_data(cli, clusters, monkeypatch):
    compute = engine.compute
    monkeypatch.setattr(
        engine, "compute", lambda *given: clusters.write_bytes(clusters.read_bytes() + b" ") and compute(*given)
    )
    finished = cli(*PTMAP, "-m", "data=ptmap/features", f"data.path={clusters}", "seed=0,1")
    assert finished.refused("1 of 2 cells") and "changed after the sweep began" in finished.out


def test_a_search_starts_anew_when_a_late_helper_changes(anew):
    write("mine.py", MINE.format(top="", inside=IMPORTS["by a computed name"][1]))
    write(
        "conf/search/mine.yaml",
        "objectives: maximize headline\ntrials: 1\nspace: {model: {beta: {low: 0.5, high: 1.0}}}",
    )
    found = []
    for sign in (1, -1, 1):
        write("helper.py", f"SIGN = {sign}")
        found.append(anew(*OWN, "search=mine", "--config-dir", "conf").folder)
    assert found[0] == found[2] != found[1]


def test_a_helper_that_is_edited_before_its_late_import_stores_nothing(anew, outputs, monkeypatch):
    write("mine.py", MINE.format(top="", inside="import helper"))
    write("helper.py", "SIGN = 1")
    compute = engine.compute
    monkeypatch.setattr(engine, "compute", lambda *given: write("helper.py", "SIGN = -1") or compute(*given))
    assert anew(*OWN).refused("helper.py was edited")
    assert not any(run.is_finished for run in outputs.runs())


def test_prose_and_formatting_change_no_digest_and_all_else_does():
    for file in sorted(PACKAGE.glob("mdn/*.py")):
        text = file.read_text(encoding="utf-8")
        original, reformatted = analyse([text.encode(), ast.unparse(ast.parse(text)).replace('"""', '""" ').encode()])
        assert original.digest == reformatted.digest, file
    different = [
        "x = 1",
        "x = 1.0",
        "x = True",
        "x = '1'",
        "x = [[]]",
        "x = []",
        "x = None",
        "x = 'None'",
        "x[1:]",
        "x[:1]",
    ]
    assert len({each.digest for each in analyse([text.encode() for text in different])}) == len(different)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_record_keeps_the_users_commit_and_code_that_runs_again(anew, spawn, monkeypatch):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], text=True).strip()

    write("mine.py", MINE.format(top="import helper", inside=""))
    write("helper.py", "SIGN = 1")
    git("init", "--quiet")
    git("add", "mine.py", "helper.py")
    git("commit", "--quiet", "--message", "Start")
    assert anew(*OWN).run.provenance["project"] == {"commit": git("rev-parse", "HEAD"), "dirty": False}
    write("helper.py", "SIGN = -1")
    run = spawn(*OWN).finish().run
    assert run.provenance["project"]["dirty"]

    for name in ("mine.py", "helper.py"):
        Path(name).unlink()
    monkeypatch.syspath_prepend(run.folder / "source")
    assert anew("rerun", run.id, "--yes").code == 0


def test_a_model_of_the_users_own_class_is_never_rebuilt_as_ours(anew, small_n2n):
    write(
        "mine.py",
        "from illposed.n2n.config import DenoiserConfig\nfrom illposed.n2n.denoiser import Denoiser\n"
        "class Negative(Denoiser):\n    def forward(self, x): return 2 * x - super().forward(x)\n"
        "class Config(DenoiserConfig):\n"
        "    def for_task(self, task, seed=0): return Negative(**self.arguments(task, seed))\n"
        "class Defaults(DenoiserConfig):\n    crop: int = 32\n",
    )
    Image.new("RGB", (8, 8)).save("a.png")
    own, plain = (
        anew(*small_n2n, "data.test_side=16", f"model._target_=mine.{name}").run for name in ("Config", "Defaults")
    )
    assert anew("predict", plain.id, "a.png", "-o", "b.png").code == 0
    assert anew("predict", own.id, "a.png", "-o", "b.png").refused("mine.Config")
    manifest = json.loads((file := own.model / "manifest.json").read_bytes())
    del manifest["own_code"]  # as the first release saved it
    file.write_text(json.dumps(manifest), encoding="utf-8")
    assert anew("predict", own.id, "a.png", "-o", "b.png").refused("mine.Config")


def test_a_sensors_name_counts_beside_its_file(cli):
    centres = (443, 490, 560, 665, 705, 740, 783, 842, 865)
    rows = [(centre, centre + step, 1) for centre in centres for step in (-5, 5)]
    Path("named data/responses").mkdir(parents=True)
    pd.DataFrame(rows, columns=["band", "wavelength", "response"]).to_csv(
        "named data/responses/S2A_MSI.csv", index=False
    )
    spectra = np.random.default_rng(0).uniform(0.002, 0.004, (20, 101))
    pd.DataFrame(spectra, columns=range(400, 901, 5)).add_prefix("Rrs_").assign(Chla=2).to_csv("fine.csv", index=False)
    command = [
        "run",
        "experiment=mdn",
        "model=mdn/formula",
        "data=mdn/table",
        "data.path=fine.csv",
        "data.targets=[Chla]",
    ]
    runs = [cli(*command, "tracking=none", f"data.sensor={sensor}").run for sensor in ("msi", "S2A_MSI")]
    assert [len(json.loads((run.model / "manifest.json").read_bytes())["features"]) for run in runs] == [8, 9]


def test_a_table_that_changes_while_it_is_read_stores_nothing(cli, small_mdn, lakes, outputs, monkeypatch):
    original, read = lakes.read_bytes(), SamplesConfig.read

    def read_another(config, path):
        path.write_bytes(original[:-2000].rpartition(b"\n")[0])
        table = read(config, path)
        path.write_bytes(original)
        return table

    with monkeypatch.context() as patch:
        patch.setattr(SamplesConfig, "read", read_another)
        assert cli(*small_mdn, "tracking=none").refused("changed while")
    assert not outputs.runs()
    compute = engine.compute
    monkeypatch.setattr(engine, "compute", lambda *given: lakes.unlink() or compute(*given))
    assert "120 train, 30 test" in cli(*small_mdn, "tracking=none").err  # once it has been read, it is free to change


def test_a_frame_that_changes_during_training_stores_nothing(cli, small_n2n, bursts, outputs, monkeypatch):
    Path("clean").mkdir()
    for scene, pixels in bursts("scenes").items():
        Image.fromarray(pixels).save(f"clean/{scene}.png")
    command = [*small_n2n, "data=n2n/bursts", "data.path=scenes", "data.clean_path=clean"]
    expected = cli(*command).run.result["metrics"]
    shutil.rmtree(outputs.root)
    frame, compute = Path("scenes/s00/1.png"), engine.compute
    original = frame.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(engine, "compute", lambda *given: shutil.copy("scenes/s01/0.png", frame) and compute(*given))
        assert cli(*command).refused("1.png changed")
    frame.write_bytes(original)
    assert cli(*command).run.result["metrics"] == expected


def test_force_computes_again_and_keeps_the_old_record_until_then(cli, outputs, mlflow_runs, monkeypatch):
    command = PTMAP[:-1]
    run = cli(*command, "name=first").run
    true = run.result
    run.finish(true | {"metrics": dict.fromkeys(true["metrics"], -1)})
    with monkeypatch.context() as patch:
        patch.setattr(interrupts, "is_requested", lambda: True)
        assert cli(*command, "--force").code == 130
    assert cli(*command).run.result["metrics"]["test/accuracy"] == -1
    assert "interrupted" in cli("clean").out

    forced = cli(*command, "--force", "name=second")
    assert (forced.run, run.result["metrics"], set(run.names)) == (run, true["metrics"], {"first", "second"})
    assert [each.data.metrics["test/accuracy"] for each in mlflow_runs()] == [true["metrics"]["test/accuracy"]]
    assert "already finished" in cli(*command).out
    assert "2 cells, 0 already finished" in cli(*PTMAP, "-m", "seed=0,1", "--force").err


def test_force_starts_a_search_again(cli):
    command = [*PTMAP, "search=ptmap/beta", "search.trials=2"]
    sweep = Sweep(cli(*command).folder)
    tokens = {run.provenance["token"] for run in sweep.runs()}
    assert "2 to go" in cli(*command, "--force").err
    assert len(tokens | {run.provenance["token"] for run in sweep.runs()}) == 6


def test_an_id_that_looks_like_a_number_stays_text(cli):
    search = Sweep(cli(*PTMAP[:-1], "search=ptmap/beta", "search.trials=1", "tracking.experiment=12e4").folder)
    again = cli("run", "--config-dir", search.folder, "--config-name", "best", "data.seed=1", "name=0012").run
    assert (again.config["tracking"]["experiment"], again.name) == ("12e4", "0012")
    assert cli(*PTMAP, "data=ptmap/images", "data.path=.", "data.backbone=12e4").refused("12e4 is not one finished run")
