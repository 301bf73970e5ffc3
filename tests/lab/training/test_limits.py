"""What cannot fit is refused before it is built, and no header is believed."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile

from illposed.core.errors import UserError
from illposed.core.io.images import read_picture
from illposed.mdn.calibration.novelty import Novelty
from illposed.ptmap.data.features import read_stored


@pytest.fixture(autouse=True)
def sixteen_gigabytes(outputs, monkeypatch):
    monkeypatch.setattr("illposed.lab.training.sizing.host_memory", lambda: 16 * 10**9)
    monkeypatch.setattr("illposed.lab.training.sizing.shutil.which", lambda program: None)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("experiment=mdn model.width=100000", "model.width"),
        ("experiment=mdn model.members=10000", "model.members"),
        ("experiment=mdn data.rows=1000000000", "data.rows"),
        ("experiment=n2n model.crop=100000", "model.crop"),
        ("experiment=n2n model.widths=[50000,4]", "model.widths"),
        ("experiment=ptmap data.episodes=1000000000", "data.episodes"),
        (f"experiment=mdn model.width={10**200}", "memory"),
        ("-m experiment=ptmap seed=range(0,10000) data.seed=range(0,10000)", "100,000,000 cells"),
        ("-m experiment=ptmap model.beta=range(0,1,1e-9)", "cells"),
        ("-m experiment=ptmap seed=range(0,9,0)", "never ends"),
        ("experiment=mdn trainer.max_time=99999999999:00:00:00", "3,650 days"),
    ],
)
def test_what_cannot_fit_is_refused(cli, outputs, arguments, words):
    assert cli("run", *arguments.split(), "tracking=none").refused(words)
    assert not outputs.runs()


def test_too_many_targets_are_refused_with_no_import_of_pytorch(spawn):
    pd.DataFrame(np.random.default_rng(0).random((200, 3000))).add_prefix("t").assign(x=0.5).to_csv(
        "t.csv", index=False
    )
    command = ["run", "experiment=mdn", "model=mdn/paper", "data=mdn/table", "data.path=t.csv", "data.targets=[t*]"]
    finished = spawn(
        *command, "data.folds=1", "tracking=none", "trainer.accelerator=cpu", python=["-X", "importtime"]
    ).finish()
    assert "3,000 targets" in finished.err and " torch" not in finished.err


def claim_size(path, side):
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(side)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "tile": (16, 16)}])
@pytest.mark.parametrize("side", [5000, 60_000])
def test_a_tiff_that_claims_more_than_it_holds_is_refused(options, side):
    tifffile.imwrite("a.tif", np.ones((64, 64), np.uint8), metadata=None, **options)
    claim_size("a.tif", side)
    with pytest.raises(UserError, match=r"a\.tif"):
        read_picture(Path("a.tif"))


def test_a_png_and_an_array_that_claim_more_than_they_hold_are_refused():
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 13_000, 13_000, 16, 6, 0, 0, 0))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))))
    with pytest.raises(UserError, match="claims"):
        read_picture(Path("a.png"))
    with Path("a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**4)})
    with pytest.raises(UserError, match="cannot be read"):
        read_stored(Path("a.npy"))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(("height", "width"), [(2, 10**8), (200_000, 200_000)])
def test_an_empty_scene_of_a_vast_size_is_refused(cli, small_mdn, height, width):
    layout = {"tiled": True, "blockxsize": 8192, "blockysize": 8192} if height > 2 else {}
    rasterio.open("a.tif", "w", "GTiff", width, height, 7, dtype="uint8", sparse_ok=True, **layout).close()
    run = cli(*small_mdn, "tracking=none").run
    assert cli("predict", run.id, "a.tif", "-o", "b.tif", "--bands", "443,490,560,665,705,740,783").refused("claims")


def test_novelty_in_a_wide_table_is_nearly_the_exact_distance():
    import torch

    draws = torch.Generator().manual_seed(0)
    x = torch.randn(60, 5, generator=draws) @ torch.randn(5, 1500, generator=draws)
    x += 0.1 * torch.randn(x.shape, generator=draws)
    (novelty := Novelty()).fit(x[:50], torch.ones(50, dtype=torch.bool), draws)
    standard = ((x - x[:50].mean(0)) / x[:50].std(0, correction=0)).double()
    precision = torch.linalg.inv(standard[:50].T @ standard[:50] / 50 + 0.01 * torch.eye(1500))
    steps = standard[1:] - standard[0]
    ratios = ((x[1:] - x[0]) @ novelty.whitening).norm(dim=1) / ((steps @ precision) * steps).sum(1).sqrt()
    assert novelty.whitening.shape == (1500, 306)
    assert ratios.max() / ratios.min() < 1.25
