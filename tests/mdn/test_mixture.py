import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal

from illposed.mdn.mixture import Mixture, head_size, one_target_gradient


def random_head(seed, components, targets):
    return torch.randn(2, head_size(components, targets), 3, dtype=torch.float64, generator=torch.manual_seed(seed))


def random_mixture(seed, components, targets):
    return Mixture.from_head(random_head(seed, components, targets), components, targets, floor=1e-3)


@given(st.integers(0, 999), st.integers(1, 5), st.lists(st.booleans(), min_size=1, max_size=6).filter(any))
def test_likelihood_is_that_of_the_marginal_over_what_is_observed(seed, components, observed):
    mixture, seen = random_mixture(seed, components, len(observed)), torch.tensor(observed)
    y = torch.randn(2, 3, len(observed), dtype=torch.float64)
    logits, means, covariances = (part.movedim(-1, 1) for part in vars(mixture).values())
    parts = MultivariateNormal(means[..., seen], covariances[..., seen, :][..., seen])
    expected = MixtureSameFamily(Categorical(logits=logits), parts).log_prob(y[..., seen])
    torch.testing.assert_close(mixture.log_prob(y.masked_fill(~seen, torch.nan).mT), expected)


@given(st.integers(0, 999), st.integers(1, 5))
def test_the_closed_form_for_one_target_equals_autograd(seed, components):
    head, y = random_head(seed, components, 1).requires_grad_(), torch.randn(2, 1, 3, dtype=torch.float64)
    (expected,) = torch.autograd.grad(-Mixture.from_head(head, components, 1, 1e-3).log_prob(y).sum(), head)
    torch.testing.assert_close(one_target_gradient(head.detach(), y, 1e-3), expected)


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
    assert Mixture.from_head(head, components=2, targets=1, floor=1e-3).top_mean().item() == 7


@pytest.mark.parametrize("level", [0.05, 0.5, 0.95])
def test_pooled_quantiles_and_density_against_scipy(level):
    mixture = random_mixture(1, components=3, targets=2)
    centre, spread = torch.tensor([[[0.0, 1]], [[2, -1]]]), torch.tensor([[[1.0, 2]], [[0.5, 3]]])
    pooled = mixture.pool(centre.mT, spread.mT)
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
