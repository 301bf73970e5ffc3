import numpy as np
import pytest
import tifffile
from PIL import Image

from illposed.n2n.data.photos import bundled, read_folders
from illposed.n2n.evaluation.metrics import psnr, to_bytes
from illposed.n2n.inference.restorer import as_noisy_colour


def noisy(image):
    return to_bytes(image / 255 + np.random.default_rng(0).normal(0, 0.1, image.shape))


def test_a_model_from_noisy_targets_denoises_every_kind_of_file(cli, tmp_path):
    finished = cli("run", "experiment=n2n", "trainer.max_steps=150", "model.crop=24", "tracking=none")
    metrics = finished.run.result["metrics"]
    assert metrics["test/psnr"] > metrics["test/input_psnr"] + 5

    clean = bundled().test["chelsea.png"][100:201, 150:257]
    grey, folder = clean[..., 1], tmp_path / "noisy"
    (folder / "猫, a=b").mkdir(parents=True)
    alpha = np.arange(grey.size, dtype=np.uint8).reshape(grey.shape)
    Image.fromarray(np.dstack([noisy(clean), alpha])).save(folder / "猫, a=b" / "alpha.PNG")
    Image.fromarray(noisy(grey)).save(folder / "grey.png")
    Image.fromarray(noisy(grey)).convert("RGB").save(folder / "grey as colour.png")
    Image.new("RGB", (1, 1), "white").save(folder / "dot.jpg")
    tifffile.imwrite(
        folder / "stack.tif", np.stack([noisy(grey)] * 2).astype(">u2") * 16, imagej=True, metadata={"axes": "TYX"}
    )
    (folder / "broken.png").write_bytes((folder / "grey.png").read_bytes()[:200])

    assert cli("predict", finished.folder, folder, "-o", "denoised").refused("5 of 6", "broken.png")
    colour = np.array(Image.open(tmp_path / "denoised" / "猫, a=b" / "alpha.PNG"))
    assert psnr(colour[..., :3] / 255, clean) > 25
    np.testing.assert_array_equal(colour[..., 3], alpha)
    assert Image.open("denoised/dot.jpg").size == (1, 1)
    stack = tifffile.imread("denoised/stack.tif")
    assert (stack.shape, stack.dtype) == ((2, *grey.shape), np.uint16)
    for image in (
        np.array(Image.open("denoised/grey.png")),
        np.array(Image.open("denoised/grey as colour.png"))[..., 0],
        stack[1] / 16,
    ):
        assert psnr(image / 255, grey) > 24

    assert cli("predict", finished.folder, folder / "grey.png", "-o", "one.png").code == 0
    np.testing.assert_array_equal(Image.open("one.png"), Image.open("denoised/grey.png"))
    assert cli("predict", finished.folder, folder, "-o", folder / "inside").refused("overwrite")
    assert cli("predict", finished.folder, folder / "grey.png", "-o", folder).refused("overwrite")


def test_grey_becomes_colour_with_independent_noise():
    grey = np.random.default_rng(1).normal(0.5, 0.1, (300, 300, 1))
    colour = as_noisy_colour(grey)
    np.testing.assert_allclose(colour.mean(-1, keepdims=True), grey, atol=1e-6)
    np.testing.assert_allclose(np.cov(colour.reshape(-1, 3).T), 0.03 * np.eye(3), atol=1.5e-3)


def test_test_images_are_never_trained_on(tmp_path):
    for folder, shades in (("all", range(6)), ("test", range(2))):
        (tmp_path / folder).mkdir()
        for shade in shades:
            Image.new("L", (4, 4), shade).save(tmp_path / folder / f"{folder}{shade}.png")
    photos = read_folders(tmp_path / "all", tmp_path / "test", seed=0)
    assert sorted([*photos.train, *photos.val]) == [f"all{shade}.png" for shade in range(2, 6)]
    with pytest.raises(ValueError, match="no image to train on"):
        read_folders(tmp_path / "test", tmp_path / "test", seed=0)
