import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from illposed.lab.config.job import validate
from illposed.lab.sweeps.space import SearchConfig, read_space
from illposed.lab.tables.spec import TableSpec

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def save_images(pattern, folders, count, side=32):
    draws = np.random.default_rng(list(pattern.encode()))
    for folder in range(folders):
        picture = draws.integers(200, size=(side, side, 3))
        for number in range(count):
            (file := Path(pattern.format(folder, number))).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((picture + draws.integers(55, size=picture.shape)).astype(np.uint8)).save(file)


def shortened(words):
    """The command with a tiny budget."""
    line = " ".join(words)
    if words[0] not in ("run", "table") or line == "table":
        return words
    if "ptmap" in line:
        tiny = ["data.episodes=5", *["search.trials=2"] * ("search=" in line)]
        tiny += ["data.image_size=56"] * ("dinov2" in line)
        tiny += ["model.width=2", "trainer.max_steps=2"] * ("ptmap/backbone" in line)
    else:
        tiny = ["trainer.max_steps=3"]
        tiny += ["data.scenes=2", "data.references=2", "data.side=16", "data.reference_samples=4"] * ("renders" in line)
    replaced = ("trainer.max_time", *(each.partition("=")[0] for each in tiny))
    return [*(word for word in words if not word.startswith(replaced)), *tiny]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["../README.md", *sorted(file.name for file in DOCS.glob("*.md"))])
def test_the_commands_run(cli, lakes, clusters, real_data, monkeypatch, page):
    """On stand-ins for the user's files and the named sets. Those for Slurm have tests of their own."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if re.match("illposed (?!.*slurm|--install)", line)
    ]
    if not commands:
        pytest.skip("the page shows no command")
    for part in ("base", "val", "novel"):
        save_images(f"named data/cifar_fs/{part}/{part}{{}}/{{}}.png", 5, 20)
    for folder in ("labelled", "unlabelled", "scenes", "noisy", "photos"):
        save_images(f"{folder}/{{}}/{{}}.png", 2, 2)
    save_images("class_folders/{}/{}.png", 5, 16)
    shutil.copy(lakes, "new.csv")
    shutil.copy(clusters, "features.npz")
    stand_ins = {"examples": DOCS.parent / "examples", "scene.nc": real_data / "water/scenes/polymer_msi_15x15.nc"}
    stand_ins |= {"named data/gloria": real_data / "water/gloria", "named data/ixi": real_data / "images/ixi"}
    stand_ins |= {"scene.tif": real_data / "water/scenes/harsha_msi_20160808.tif"}
    named = {word.rpartition("=")[2] for words in commands for word in words}
    for name, file in (stand_ins | {file.name: file for file in real_data.rglob("*") if file.name in named}).items():
        if not Path(name).exists():
            Path(name).symlink_to(file)
    monkeypatch.syspath_prepend(DOCS.parent / "examples" / "deblur")
    for words in commands:
        finished = cli(*shortened(words))
        assert finished.code == 0, (words, finished.err)


def run_python(page):
    exec("\n".join(blocks(page, "python")), names := {"__name__": __name__})
    return names


@pytest.mark.usefixtures("outputs")
def test_the_python_examples_run(lakes):
    shutil.copy(lakes, "new.csv")
    assert run_python("mdn.md")["estimates"].Chla_estimate.gt(0).sum() == 150
    save_images("scenes/{}/{}.png", 2, 3)
    assert run_python("n2n.md")["denoised"].mean() == pytest.approx(30, rel=0.02)
    few_shot = run_python("ptmap.md")
    assert few_shot["labels"].tolist() == ["dog", "cat"]
    assert few_shot["losses"][-1] < 0.2 * few_shot["losses"][0]


def test_the_yaml_examples_are_valid():
    search, table = map(yaml.safe_load, blocks("sweeps.md", "yaml"))
    assert len(read_space(validate(SearchConfig, search, "search").space)) == 3
    assert validate(TableSpec, table, "table").rows[1].search == "ptmap/beta"
