import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

from illposed.ptmap import config as configs
from illposed.ptmap.batch import EpisodeBatch
from illposed.ptmap.config import KMeansConfig, MapConfig, NearestMeanConfig
from illposed.ptmap.data.episodes import Episodes
from illposed.ptmap.data.features import Labelled
from illposed.ptmap.metrics import calibration_error, calibration_gaps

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


def base_classes(width):
    features, labels = episode(99, 30, width, queries=0)
    return Labelled("base", [], labels, lambda device: features.astype(np.float32))


def built(config, width):
    model = config.build()
    if model.uses_base:
        model.learn_base(base_classes(width))
    return model


def solve(config, features, labels):
    return built(config, features.shape[1])(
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
    shapes = [
        EpisodeBatch(torch.rand(500, 64), torch.arange(items)[None], torch.arange(5)).matrix.shape[1:]
        for items in (80, 500)
    ]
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


class Cosine(configs.OwnClassifier):
    def scores(self, support, labels, queries):
        return queries @ torch.stack([support[labels == each].mean(0) for each in labels.unique()]).T


EVERY = [
    *(kind() for kind in configs.CLASSIFIERS if kind.kind not in ("alpha_tim", "own")),
    configs.AlphaTimConfig(iterations=20),
    Cosine(),
]
EVERY += [configs.AdaptiveConfig(base=False)]


@pytest.mark.parametrize("config", EVERY, ids=lambda config: config.kind)
def test_neither_the_queries_labels_nor_their_order_reach_a_method(config):
    (features, labels), model = episode(0, 2, 16), built(config, 16)
    features, rows, order = (
        torch.tensor(features).float(),
        np.arange(32)[None],
        np.random.default_rng(0).permutation(24),
    )
    found = model(features, torch.from_numpy(rows), torch.from_numpy(labels))
    shuffled = model(features, torch.from_numpy(np.r_[:8, 8 + order])[None], torch.from_numpy(labels))
    torch.testing.assert_close(shuffled, found[..., order], atol=2e-3, rtol=0)
    torch.testing.assert_close(found.sum(1), torch.ones(1, 24))
    # Were the labels seen, claiming that every query is of one class would draw answers to that class.
    for claimed in range(WAYS):
        batch = Episodes(np.zeros(1), rows, labels, np.full((1, 24), claimed), np.zeros(1))
        assert model.score((features, batch))["accuracy"][0] == pytest.approx(
            100 * (found.argmax(1) == claimed).float().mean().item()
        )


def test_an_oracle_is_told_the_counts():
    features, labels = episode(0, 2, 16)
    batch = Episodes(np.zeros(1), np.arange(32)[None], labels, np.full((1, 24), 2), np.zeros(1))
    assert MapConfig(known_counts=True).build().score((torch.tensor(features).float(), batch))["accuracy"] == 100


def test_logistic_regression_against_scikit_learn():
    features, labels = episode(0, 3, 16)
    x = np.pad(unit(np.sqrt(features + 1e-6)), [(0, 0), (0, 1)], constant_values=1)
    expected = LogisticRegression(C=10, fit_intercept=False, tol=1e-8).fit(x[:12], labels).predict_proba(x[12:])
    np.testing.assert_allclose(solve(configs.LogisticConfig(), features, labels).T, expected, atol=1e-3)


def test_bavardage_against_its_plain_form():
    (features, labels), base = episode(0, 2, 16), base_classes(16)
    others = unit(np.sqrt(base.features("cpu") + 1e-6))
    centred = unit(others - others.mean(0))
    scatter = 64 * np.mean([np.cov(centred[base.labels == each].T, bias=True) for each in range(WAYS)], axis=0)
    variances, axes = np.linalg.eigh(scatter)
    x = unit(unit(np.sqrt(features + 1e-6)) - others.mean(0)) @ axes * np.minimum(variances**-0.5, 2)
    shares = np.vstack([np.eye(WAYS)[labels], np.zeros((24, WAYS))])
    for _ in range(6):
        shares[8:] = special.softmax(-10 * ot.dist(x[8:], shares.T @ x / shares.sum(0)[:, None]), axis=1)
    for _ in range(5):
        counts = shares.sum(0)
        means = shares.T @ x / (counts[:, None] + 10)
        basis = np.linalg.qr((means[1:] - means[0]).T)[0]
        prior = special.digamma(2 + counts) - (WAYS - 1) / (2 * (10 + counts))
        shares[8:] = special.softmax(prior - 15 * ot.dist(x[8:] @ basis, means @ basis), axis=1)
    np.testing.assert_allclose(solve(configs.BavardageConfig(), features, labels).T, shares[8:], atol=2e-3)


def test_alpha_tim_starts_at_the_nearest_mean_and_grows_surer():
    features, labels = episode(0, 1, 16)
    start, end = (solve(configs.AlphaTimConfig(iterations=steps), features, labels) for steps in (1, 300))
    np.testing.assert_allclose(
        start, special.softmax(-7.5 * ot.dist(unit(features)[:4], unit(features)[4:]), 0), atol=2e-3
    )
    assert end.amax(0).mean() > start.amax(0).mean() + 0.03


def test_the_adaptive_model_gives_one_answer_in_either_form_and_bears_degenerate_tasks():
    features, labels = episode(0, 2, 32)
    model = configs.AdaptiveConfig().build()
    x = model.prepare(torch.tensor(features).float())
    forms = (EpisodeBatch(x, torch.arange(32)[None], torch.tensor(labels), gram=gram) for gram in (True, False))
    torch.testing.assert_close(*(model.solve(form) for form in forms), atol=1e-3, rtol=0)
    for same in (np.zeros_like(features), features[:1].repeat(32, 0), features[:9]):
        assert solve(configs.AdaptiveConfig(base=False), same, labels).isfinite().all()


def test_calibration_error_against_a_value_worked_by_hand():
    # The top tenth holds 0.9 and 1.0, of which one is right; the seventh holds 0.6 twice, both right.
    gaps = calibration_gaps(np.array([[0.9, 0.6], [1.0, 0.6]]), np.array([[False, True], [True, True]]))
    assert calibration_error(*gaps.values()) == pytest.approx((0.9 + 0.8) / 4)
