import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio

from illposed.core.learner import generator
from illposed.n2n.config import DenoiserConfig
from illposed.n2n.data import Pairs
from illposed.n2n.metrics import psnr, to_bytes
from illposed.n2n.module import Denoiser
from illposed.n2n.network import PaperUNet, ResidualUNet
from illposed.n2n.noise import NOISES


@pytest.mark.parametrize(("inputs", "outputs", "count"), [(3, 3, 991_203), (1, 1, 988_609), (9, 3, 997_251)])
def test_the_unet_has_the_papers_parameters(inputs, outputs, count):
    assert sum(parameter.numel() for parameter in PaperUNet(inputs, outputs).parameters()) == count


@pytest.mark.parametrize("network", [PaperUNet(1, 1), *(ResidualUNet(1, [4] * levels) for levels in (1, 2, 3, 4))])
def test_no_input_reaches_further_than_declared(network):
    for column in range(256, 256 + network.multiple, max(1, network.multiple - 1)):
        image = torch.zeros(1, 1, 32, 544)
        image[..., column] = torch.nan
        touched = network(image).isnan().any(2).flatten().nonzero()
        assert 0 < (touched - column).abs().max() <= network.reach


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (150, 133)])
def test_tiles_leave_no_seam_at_any_size(shape):
    module = Denoiser(DenoiserConfig(network="residual", widths=[4, 6, 8]))
    for parameter in module.parameters():
        parameter.data.normal_(0, 0.15, generator=torch.manual_seed(0))
    image = np.random.default_rng(0).random((*shape, 3), np.float32)
    whole = module.denoise(image)
    assert whole.shape == image.shape
    np.testing.assert_allclose(module.denoise(image, tile=32), whole, atol=1e-4)


def test_the_papers_schedule():
    rates = [Denoiser(DenoiserConfig()).learning_rate(spent) for spent in (0, 0.7, 0.85, 1)]
    assert rates == pytest.approx([3e-4, 3e-4, 3e-4 / 4, 0])


@pytest.mark.parametrize(("noise", "variance"), [("gaussian", (25 / 255) ** 2), ("poisson", 0.9 / 30)])
def test_noise_is_unbiased_and_unclipped(noise, variance):
    noisy = NOISES[noise].for_testing(torch.full((500, 500), 0.9), generator(0))
    assert noisy.mean() == pytest.approx(0.9, abs=1e-3)
    assert noisy.var() == pytest.approx(variance, rel=0.01)


def test_input_and_target_draw_their_own_noise_and_level():
    images = [torch.full((40, 9, 3), 51, dtype=torch.uint8)]  # narrower than a crop, so it is enlarged
    inputs, targets = Pairs(images, NOISES["gaussian"], True).draw(300, 16, True, seed=0, step=3)
    sigmas = torch.stack([inputs, targets]).flatten(2).std(2) * 255
    assert sigmas.mean() == pytest.approx(25, abs=2)
    assert abs(sigmas.corrcoef()[0, 1]) < 0.15
    assert abs(torch.stack([inputs, targets]).flatten(1).corrcoef()[0, 1]) < 0.01
    same_inputs, clean = Pairs(images, NOISES["gaussian"], False).draw(300, 16, True, seed=0, step=3)
    assert same_inputs.equal(inputs)
    assert (clean == 0.2).all()


def test_psnr_clips_and_rounds_to_bytes():
    clean = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    noisy = clean / 255 + np.random.default_rng(1).normal(0, 0.2, clean.shape)
    assert psnr(noisy, clean) == pytest.approx(
        peak_signal_noise_ratio(clean, np.rint(noisy.clip(0, 1) * 255).astype(np.uint8))
    )
    assert to_bytes(np.array([0.5, 2.5]) / 255).tolist() == [1, 3]
