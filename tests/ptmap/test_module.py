import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import NearestCentroid

from illposed.core.errors import UserError
from illposed.ptmap.config import KMeansConfig, MapConfig, NearestMeanConfig
from illposed.ptmap.network import Geometry, PowerTransform
from illposed.ptmap.transport import converged_plan, sinkhorn

WAYS = 4


def episode(seed, shots, width, queries=6):
    generator = np.random.default_rng(seed)
    labels = np.concatenate([np.arange(WAYS).repeat(shots), generator.permutation(np.arange(WAYS).repeat(queries))])
    return np.abs(generator.normal(size=(WAYS, width))[labels] + generator.normal(size=(len(labels), width))), labels[
        : WAYS * shots
    ]


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def feature_form(features, labels, config):
    """The recipe step by step on one episode, with POT for the transport."""
    x = unit(np.log(features + 1e-6) if config.beta == 0 else (features + 1e-6) ** config.beta)
    support, queries = x[: len(labels)], x[len(labels) :]
    if config.centring:
        support, queries = unit(support - support.mean(0)), unit(queries - queries.mean(0))
    sums, shots = np.eye(WAYS)[labels].T @ support, len(labels) / WAYS
    centres = sums / shots
    for _ in range(config.centre_updates + 1):
        cost = ot.dist(centres, queries)
        if config.kind == "kmeans":
            plan, step = np.eye(WAYS)[cost.argmin(0)].T, 1
        else:
            shares = np.full(WAYS, len(queries) / WAYS)
            plan, step = (
                ot.sinkhorn(shares, np.ones(len(queries)), cost, 1 / config.lambda_, numItermax=50_000, stopThr=1e-6),
                config.alpha,
            )
        centres = centres + step * ((sums + plan @ queries) / (shots + plan.sum(1, keepdims=True)) - centres)
    return plan


def solve(config, features, labels):
    return config.build()(
        torch.tensor(features, dtype=torch.float32), torch.arange(len(features))[None], torch.tensor(labels)
    )[0]


@given(
    st.integers(0, 999),
    st.sampled_from([1, 3]),
    st.sampled_from([8, 64]),
    st.sampled_from([0, 0.5, 1, -0.5]),
    st.booleans(),
)
def test_the_gram_form_equals_the_feature_form(seed, shots, width, beta, centring):
    features, labels = episode(seed, shots, width)
    config = MapConfig(beta=beta, centring=centring, centre_updates=6)
    np.testing.assert_allclose(solve(config, features, labels), feature_form(features, labels, config), atol=5e-3)


def test_small_episodes_use_the_gram_matrix_and_large_ones_their_features():
    shapes = [Geometry(torch.rand(500, 64), torch.arange(items)[None], 5, True).matrix.shape[1:] for items in (80, 500)]
    assert shapes == [(80, 80), (500, 64)]


@given(st.integers(0, 999))
def test_the_baselines_against_their_plain_forms(seed):
    features, labels = episode(seed, shots=3, width=32)
    x = unit(np.sqrt(features + 1e-6))
    nearest = NearestCentroid().fit(x[: len(labels)], labels).predict(x[len(labels) :])
    np.testing.assert_array_equal(solve(NearestMeanConfig(), features, labels).argmax(0), nearest)
    np.testing.assert_array_equal(
        solve(KMeansConfig(), features, labels).argmax(0), feature_form(features, labels, KMeansConfig()).argmax(0)
    )


def test_episodes_of_a_batch_do_not_affect_each_other():
    episodes = [episode(seed, 1, 32) for seed in range(5)]
    features = torch.tensor(np.concatenate([features for features, _ in episodes]), dtype=torch.float32)
    together = MapConfig().build()(features, torch.arange(len(features)).view(5, -1), torch.arange(WAYS))
    torch.testing.assert_close(
        together, torch.stack([solve(MapConfig(), *each) for each in episodes]), atol=2e-3, rtol=0
    )


@pytest.mark.parametrize("sharpness", [1, 10, 100])
@pytest.mark.parametrize("sweeps", [1, 7])
def test_sweeps_are_sinkhorns(sharpness, sweeps):
    logits = -sharpness * 4 * torch.rand(1, 5, 20, generator=torch.manual_seed(0))
    plan = logits[0].double().exp()
    for _ in range(sweeps):
        plan = plan / plan.sum(0)
        plan = 4 * plan / plan.sum(1, keepdim=True)
    torch.testing.assert_close(sinkhorn(logits, sweeps)[0], plan.float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("sharpness", [0.1, 10, 100, 1000])
def test_the_converged_plan_has_its_marginals(sharpness):
    logits = -sharpness * (torch.rand(20, 5, 75, generator=torch.manual_seed(0)) + torch.arange(5)[:, None] / 2)
    plan = converged_plan(logits, torch.zeros(20, 5, 1))
    torch.testing.assert_close(plan.sum(1), torch.ones(20, 75))
    torch.testing.assert_close(plan.sum(2), torch.full((20, 5), 15.0), atol=0.01, rtol=0)


def test_negative_features_are_refused_unless_the_transform_is_off():
    features = torch.tensor([[3.0, -4.0]])
    with pytest.raises(UserError, match=r"model\.beta=1"):
        PowerTransform(0.5)(features)
    torch.testing.assert_close(PowerTransform(1)(features), features / 5)
