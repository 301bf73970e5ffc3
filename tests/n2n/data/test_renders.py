from pathlib import Path

import numpy as np
import pytest
import torch

from illposed.n2n.data.renders.exr import find_renders, read_render
from illposed.n2n.tones import linear_again, tone_mapped

OpenEXR = pytest.importorskip("OpenEXR")
RUN = ["run", "experiment=n2n/renders", "tracking=none", "model.crop=16"]


def save(file, layers, dtype=np.float32):
    file.parent.mkdir(parents=True, exist_ok=True)
    channels = {
        prefix + letter: np.ascontiguousarray(pixels[..., place], dtype)
        for (prefix, letters), pixels in layers.items()
        for place, letter in enumerate(letters)
    }
    OpenEXR.File({}, channels).write(str(file))


def test_the_tone_map_is_undone():
    linear = torch.tensor([1e-3, 0.5, 40.0])
    torch.testing.assert_close(linear_again(tone_mapped(linear)), linear, rtol=1e-4, atol=0)
    assert tone_mapped(np.array(1.0)) == pytest.approx(0.5 ** (1 / 2.2))


def test_only_a_whole_word_marks_a_guide(tmp_path):
    for name in ("abnormal", "normalised_1", "Normal0001", "shadingNormals", "a_ALBEDO"):
        (tmp_path / f"{name}.exr").touch()
    assert [file.stem for file in find_renders(tmp_path)] == ["abnormal", "normalised_1"]


def test_guides_are_found_in_layers_and_in_files(tmp_path, draws):
    colour, albedo, normal = draws.random((3, 5, 7, 3), np.float32)
    blender = {"ViewLayer.Combined.": colour, "ViewLayer.Denoising Albedo.": albedo, "ViewLayer.AO.": normal}
    layers = {(name, "RGB"): x for name, x in blender.items()} | {("ViewLayer.Denoising Normal.", "XYZ"): normal}
    save(tmp_path / "a" / "1.exr", layers)
    for name, pixels in {"1": colour, "Albedo": albedo, "normals": normal}.items():
        save(tmp_path / "b" / f"{name}.EXR", {("", "RGB"): pixels})
    for file in ("a/1.exr", "b/1.EXR"):
        np.testing.assert_array_equal(read_render(tmp_path / file), np.dstack([colour, albedo, normal]))


def test_a_users_pairs_need_no_reference(cli, cells, draws):
    for name in "abcd":
        clean = np.dstack([cells(32) / 40] * 3)
        for number in (1, 2):
            layers = {("", "RGB"): clean * draws.gamma(4, 1 / 4, clean.shape), ("depth.", "Z"): clean}
            save(Path("pairs", name, f"{number}.exr"), layers, np.float16)
    run = cli(*RUN, "data=n2n/renders", "data.path=pairs", "trainer.max_steps=80").run
    assert any(note.startswith("Estimated") for note in run.result["notes"])
    assert cli("predict", run.id, "pairs", "-o", "denoised").code == 0
    before, after = (np.std(read_render(Path(folder, "d/1.exr")) - clean) for folder in ("pairs", "denoised"))
    assert after < before / 1.5
    depth = OpenEXR.File("denoised/d/1.exr", separate_channels=True).channels()["depth.Z"].pixels
    np.testing.assert_array_equal(depth, clean[..., 0].astype(np.float16))
    Path("pairs/a/2.exr").write_bytes(Path("pairs/a/1.exr").read_bytes())
    assert cli(*RUN, "data=n2n/renders", "data.path=pairs").refused("identical")


def test_rooms_are_path_traced(cli):
    pytest.importorskip("mitsuba")
    sizes = ["data.references=2", "data.side=24", "data.reference_samples=64"]
    metrics = cli(*RUN, *sizes, "data.samples=1", "data.scenes=6", "trainer.max_steps=100").run.result["metrics"]
    assert metrics["test/gain"] > 1
    first, second = (read_render(next(Path("named data").rglob(f"room0000/{number}.exr"))) for number in (1, 2))
    assert np.median(np.linalg.norm(first[..., 6:], axis=-1)) == pytest.approx(1, abs=0.01)
    assert np.abs(first - second)[..., :3].mean() > 0.002
