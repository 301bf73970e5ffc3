"""Makes format_1.tar.xz: an outputs folder as commit 0a07903 stored it, on made-up data, with its predictions.

It must run on that commit's code, and never on a later one:

    git worktree add ../release 0a07903
    PYTHONPATH=../release/src python tests/formats/make_format_1.py
"""

import contextlib
import io
import json
import os
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import tifffile
import torch
from illposed.lab.outputs import Outputs
from PIL import Image
from safetensors.torch import load_file, save_file

from illposed.cli import main
from illposed.n2n import exr, mri
from illposed.water.simulation import simulate

ARCHIVE = Path(__file__).absolute().with_name("format_1.tar.xz")
PLACE = "/project"  # stands for the folder in which the records were made
TABLE = "experiment=mdn data=mdn/table data.path=lakes.csv data.targets=[Chla,TSS] trainer.max_steps=20"
NETS = "model.members=2 model.layers=2 model.width=8"
FEATURES = "experiment=ptmap data=ptmap/features data.path=novel.npz data.episodes=10 data.queries=3"
CLASSES = "data=ptmap/images data.path=novel data.base_path=base data.episodes=5 data.ways=3 data.queries=2"
PHOTOS = "experiment=n2n data=n2n/images data.path=photos trainer.max_steps=10 model.crop=32 model.batch_size=1"
SMALL = "experiment=n2n model.widths=[4,4] model.crop=16 trainer.max_steps=10"
MDN = {
    "mdn_best": f"{TABLE} {NETS}",
    "mdn_paper": f"{TABLE} {NETS} model=mdn/paper data.folds=1",
    "mdn_mlp": f"{TABLE} {NETS} model=mdn/mlp data.folds=1",
    "mdn_xgboost": f"{TABLE} model=mdn/xgboost model.depth=2 data.folds=1",
    "mdn_svr": f"{TABLE} model=mdn/svr trainer.max_steps=1 data.test_path=percent.csv",
    "mdn_formula": f"{TABLE} model=mdn/formula data.targets=[Chla]",
    "mdn_solid": f"{TABLE} {NETS} model=mdn/solid data.targets=[TSS] model.spectra=100",
}
PTMAP = {
    f"ptmap_{model}": f"{FEATURES} model=ptmap/{model} data.base_path=base.npz"
    + (" model.iterations=10" if model == "alpha_tim" else "")
    for model in ("paper", "best", "nearest_mean", "kmeans", "logistic", "alpha_tim", "bavardage")
}
N2N = {
    "n2n_best": (f"{PHOTOS} model.widths=[4,4]", "noisy.tif"),
    "n2n_inpainting": (f"{PHOTOS} model.widths=[4,4] data.noise=impulse", "noisy.tif"),
    "n2n_paper": (f"{PHOTOS} model=n2n/paper tracking=none", "noisy.tif"),
    "n2n_red30": (f"{PHOTOS} model=n2n/red30 tracking=none", "noisy.tif"),
    "n2n_nlm": ("experiment=n2n data=n2n/images data.path=photos model=n2n/nlm", "noisy.tif"),
    "n2n_bursts": (f"{SMALL} data=n2n/bursts data.path=scenes", "noisy.tif"),
    "n2n_mri": (f"{SMALL} data=n2n/mri data.path=slices model.batch_size=1", "slice.tif"),
    "n2n_renders": (f"{SMALL} data=n2n/renders data.path=renders", "renders/0/0.exr"),
}


def illposed(line):
    sys.argv = ["illposed", *line.split()]
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
        try:
            main()
        except SystemExit as stop:
            return stop.code or 0


def save(name, pixels):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(name)


def make_inputs():
    draws = np.random.default_rng(0)

    def picture(side, mode="RGB"):
        coarse = Image.fromarray(draws.integers(40, 215, (4, 4, 3), dtype=np.uint8))
        return np.asarray(coarse.resize((side, side)).convert(mode), float)

    lakes = simulate(60, seed=1).round(7)
    lakes.to_csv("lakes.csv", index=False)
    simulate(8, seed=2).round(7).to_csv("new.csv", index=False)
    lakes[:9].assign(**{band: 1000 * lakes[band] for band in lakes.filter(like="Rrs")}).to_csv("percent.csv")
    labels = np.arange(20).repeat(6)
    features = np.abs(draws.normal(size=(20, 12))[labels] + 0.5 * draws.normal(size=(120, 12))).astype(np.float32)
    for name, rows in (("base", labels < 10), ("novel", labels >= 10)):
        np.savez(name, features=features[rows], labels=labels[rows])
        for number in range(3):
            look = picture(16)
            for shot in range(4):
                save(f"{name}/{name}{number}/{shot}.png", look + draws.normal(0, 20, look.shape))
    np.save("queries.npy", features[labels >= 10][::3] + 0.3)
    for number in range(4):
        save(f"photos/{number}.png", picture(32))
        save(f"slices/{number}.png", picture(31, "L"))
        save(f"queries/{number}.png", picture(16))
        scene, room = picture(32, "L"), picture(16) / 255
        for shot in range(2):
            save(f"scenes/{number}/{shot}.png", draws.poisson(scene))
            exr.write_render(Path(f"renders/{number}/{shot}.exr"), room * draws.uniform(0.5, 1.5, room.shape))
    tifffile.imwrite("noisy.tif", (picture(24) / 255 + draws.normal(0, 0.1, (24, 24, 3))).astype(np.float32))
    whole = torch.tensor(picture(31, "L") / 255, dtype=torch.float32)[None, ..., None]
    tifffile.imwrite("slice.tif", mri.undersampled(whole, torch.Generator().manual_seed(0))[0, ..., 0].numpy())


def make_compressible(name):
    """The paper's networks have millions of weights. Each layer repeats its first few."""
    file = Outputs.from_environment().find(name).model / "weights.safetensors"
    weights = {key: each.numpy() for key, each in load_file(file).items()}
    save_file({key: torch.tensor(np.resize(each.ravel()[:211], each.shape)) for key, each in weights.items()}, file)


def make_records():
    """Returns the commands whose outputs are kept in `expected`."""
    Path("conf/table").mkdir(parents=True)
    Path("conf/table/small.yaml").write_text(
        f"title: Small\noverrides: [{', '.join(FEATURES.split())}]\ncolumns: [{{label: Accuracy}}]\n"
        "rows: [{label: Best}, {label: Paper, overrides: [model=ptmap/paper]}]\n",
        encoding="utf-8",
    )
    runs = MDN | PTMAP | {name: line for name, (line, _) in N2N.items()}
    runs["backbone"] = f"experiment=ptmap/backbone {CLASSES} model.width=2 data.image_size=16 trainer.max_steps=5"
    runs["on_backbone"] = f"experiment=ptmap {CLASSES} data.backbone=backbone"
    runs["theory"] = "experiment=n2n/theory trainer.max_steps=5"
    runs["grid"] = f"-m {FEATURES} model=ptmap/paper model.beta=0.25,1 seed=0,1"
    runs["study"] = f"-m {FEATURES} search=ptmap/beta search.trials=3"
    for name, line in runs.items():
        assert illposed(f"run {line} name={name}") == 0, name
    assert illposed(f"run {FEATURES} model=ptmap/bavardage name=failed") != 0
    assert illposed("table small --config-dir conf") == 0
    make_compressible("n2n_paper")
    make_compressible("n2n_red30")
    commands = {f"{name}.csv": f"predict {name} new.csv" for name in MDN}
    commands |= {f"{name}.csv": f"classify novel.npz queries.npy --run {name}" for name in PTMAP}
    commands |= {name + Path(file).suffix: f"predict {name} {file}" for name, (_, file) in N2N.items()}
    commands["backbone.csv"] = "classify novel queries --backbone backbone"
    commands["on_backbone.csv"] = "classify novel queries --run on_backbone"
    for file, line in commands.items():
        assert illposed(f"{line} -o expected/{file}") == 0, file
    return commands


def forget_the_machine(folder):
    for name in ("outputs/cache", "outputs/locks"):
        shutil.rmtree(name)
    for page in Path("expected").glob("*.html"):
        page.unlink()
    with contextlib.closing(sqlite3.connect("outputs/mlflow.db")) as database:
        dump = "\n".join(database.iterdump()).replace(folder, PLACE)
    Path("outputs/mlflow.db").unlink()
    with contextlib.closing(sqlite3.connect("outputs/mlflow.db")) as database:
        database.executescript(dump)
    for file in filter(Path.is_file, Path().rglob("*")):
        content = file.read_bytes().replace(folder.encode(), PLACE.encode())
        if file.name == "provenance.json" and "hardware" in (origin := json.loads(content)):
            origin["hardware"]["system"] = "Linux"
            content = json.dumps(origin, indent=2).encode()
        file.write_bytes(content)


matplotlib.rcParams["savefig.dpi"] = 12
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    os.environ |= {"ILLPOSED_OUTPUTS": f"{scratch}/outputs", "ILLPOSED_DATA": f"{scratch}/data"}
    make_inputs()
    Path("commands.json").write_text(json.dumps(make_records(), indent=2), encoding="utf-8")
    forget_the_machine(scratch)
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        archive.add(".", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
