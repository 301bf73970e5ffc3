import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import optimize, stats
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal

from illposed.mdn.calibration.pooled import Pooled
from illposed.mdn.fast.passes import diagonal_gradient
from illposed.mdn.mixture import DiagonalMixture, Mixture
from illposed.mdn.module import MDN


def random_head(seed, components, targets):
    return torch.randn(
        2, Mixture.head_size(components, targets), 3, dtype=torch.float64, generator=torch.manual_seed(seed)
    )


def random_mixture(seed, components, targets):
    return Mixture.from_head(random_head(seed, components, targets), components, targets, floor=1e-3)


@given(st.integers(0, 999), st.integers(1, 5), st.lists(st.booleans(), min_size=1, max_size=14).filter(any))
@example(0, 2, [True, False, True] * 4)
def test_likelihood_is_that_of_the_marginal_over_what_is_observed(seed, components, observed):
    mixture, seen = random_mixture(seed, components, len(observed)), torch.tensor(observed)
    y = torch.randn(2, 3, len(observed), dtype=torch.float64)
    logits, means, covariances = (part.movedim(-1, 1) for part in vars(mixture).values())
    parts = MultivariateNormal(means[..., seen], covariances[..., seen, :][..., seen])
    expected = MixtureSameFamily(Categorical(logits=logits), parts).log_prob(y[..., seen])
    torch.testing.assert_close(mixture.log_prob(y.masked_fill(~seen, torch.nan).mT), expected)


@given(st.integers(0, 999), st.integers(1, 5), st.lists(st.booleans(), min_size=1, max_size=4).filter(any))
def test_a_diagonal_mixture_and_its_closed_form_gradient(seed, components, observed):
    targets, stream = len(observed), torch.manual_seed(seed)
    head = torch.randn(2, components * (1 + 2 * targets), 3, dtype=torch.float64, generator=stream).requires_grad_()
    y = torch.randn(2, targets, 3, dtype=torch.float64).masked_fill(~torch.tensor(observed)[:, None], torch.nan)
    diagonal = DiagonalMixture.from_head(head, components, targets, 1e-3)
    full = Mixture(diagonal.log_weights, diagonal.means, diagonal.variances.mT.diag_embed(dim1=2, dim2=3))
    torch.testing.assert_close(diagonal.log_prob(y), full.log_prob(y))
    (expected,) = torch.autograd.grad(-full.log_prob(y).sum(), head)
    torch.testing.assert_close(diagonal_gradient(head.detach(), y, 1e-3), expected)


def test_many_targets_fill_the_triangle_in_the_same_order():
    head = random_head(0, 1, 12)
    factor = torch.zeros(12, 12, dtype=torch.float64).index_put(tuple(torch.tril_indices(12, 12)), head[0, 13:, 0])
    found = Mixture.from_head(head, 1, 12, floor=0.5).covariances[0, 0, ..., 0]
    torch.testing.assert_close(found, factor.T @ factor + 0.5 * torch.eye(12))


@given(st.integers(0, 999), st.sampled_from([0.001, 0.05, 0.5, 0.95]))
def test_quantiles_converge_between_sharp_and_distant_peaks(seed, level):
    torch.manual_seed(seed)
    pooled = Pooled(
        (3 * torch.randn(6, 1, 50)).log_softmax(0), 5 * torch.randn(6, 2, 50), 0.01 + torch.rand(6, 2, 50) ** 4
    )
    assert (pooled.cdf(pooled.quantile(level)) - level).abs().max() < 2e-4


def test_gradients_are_right_with_missing_targets():
    head = random_head(0, 2, 3).requires_grad_()
    y = torch.tensor([[[0.3, torch.nan, -1], [torch.nan, 2, torch.nan], [1, 0, 1]]], dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda head: Mixture.from_head(head, 2, 3, 0.1).log_prob(y), head)


def test_covariance_is_the_papers():
    mixture = Mixture.from_head(torch.tensor([[[0.0, 5, 6, 1, 2, 3]]]).mT, components=1, targets=2, floor=0.5)
    assert mixture.means.flatten().tolist() == [5, 6]
    assert mixture.covariances.squeeze().tolist() == [[5.5, 6], [6, 9.5]]


def test_the_estimate_follows_the_largest_weight_and_not_the_highest_density():
    head = torch.tensor([[[0.0, 0.1, -1, 7, 0.001, 30]]]).mT
    mdn = MDN(torch.nn.Identity(), targets=1, components=2)
    assert mdn.estimate(mdn(head)).item() == 7


@pytest.mark.parametrize("level", [0.05, 0.5, 0.95])
def test_pooled_quantiles_and_density_against_scipy(level):
    mixture = random_mixture(1, components=3, targets=2)
    centre, spread = torch.tensor([[[0.0, 1]], [[2, -1]]]), torch.tensor([[[1.0, 2]], [[0.5, 3]]])
    pooled = Pooled.of(mixture, centre.mT, spread.mT)
    found = pooled.quantile(level)
    for row, target in np.ndindex(3, 2):
        weights = mixture.log_weights[..., row].exp().numpy() / 2
        means = mixture.means[..., target, row] * spread[:, :, target] + centre[:, :, target]
        parts = stats.norm(means, mixture.covariances[..., target, target, row].sqrt() * spread[:, :, target])
        expected = optimize.brentq(lambda y, w, p: (w * p.cdf(y)).sum() - level, -99, 99, (weights, parts))
        assert found[target, row] == pytest.approx(expected, abs=1e-5)
        assert pooled.log_prob(found)[target, row].exp() == pytest.approx(
            (weights * parts.pdf(expected)).sum(), rel=1e-4
        )
