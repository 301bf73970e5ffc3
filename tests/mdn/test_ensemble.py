import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate
from sklearn.preprocessing import MinMaxScaler, RobustScaler
from torch import nn
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal

from illposed.core.io.tables.table import from_frame
from illposed.mdn.config import EnsembleConfig, MlpConfig, SvrConfig, XGBoostConfig
from illposed.mdn.data.datamodule import TrainingSet
from illposed.mdn.network import BatchedMlp
from illposed.mdn.predict import TablePredictor
from illposed.mdn.scoring.metrics import metrics
from illposed.water.config import Reflectance, SimulatedConfig

SMALL = {"members": 3, "layers": 2, "width": 32}


@pytest.fixture(scope="module")
def data():
    return SimulatedConfig(rows=500, targets=["Chla", "TSS"], folds=1, recogniser=Reflectance()).build()


def data_from(frame, **options):
    return SimulatedConfig(folds=1, **options).build_from(from_frame(pd.DataFrame(frame)))


def member_trained_alone(ensemble, start, member, x, y, steps):
    """The recipe, written the plain way. Only the first weights and the order of the rows come from the ensemble."""
    layers = []
    for weights, _ in ensemble.mdn.network.layers(start):
        weight = weights[member]
        layers += [nn.Linear(*weight.T.shape), nn.ReLU()]
        layers[-2].load_state_dict({"weight": weight, "bias": torch.zeros(len(weight))})
    network = nn.Sequential(*layers[:-1])
    bag = ensemble.bags[member]
    x = torch.from_numpy(RobustScaler().fit(x[bag].numpy()).transform(x.numpy()))
    y = torch.from_numpy(MinMaxScaler((-1, 1)).fit(y[bag].numpy()).transform(y.numpy()))
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, eps=1e-7)
    for step in range(steps):
        rows = ensemble.batch_rows(step)[member]
        logits, means, entries = network(x[rows]).split([5, 10, 15], dim=1)
        a, b, c = entries.view(-1, 5, 3).unbind(-1)
        factor = torch.stack([a, torch.zeros_like(a), b, c], dim=-1).view(-1, 5, 2, 2)
        parts = MultivariateNormal(means.view(-1, 5, 2), factor.mT @ factor + 1e-3 * torch.eye(2))
        loss = -MixtureSameFamily(Categorical(logits=logits), parts).log_prob(y[rows]).mean()
        optimiser.zero_grad()
        (loss + 1e-3 * sum(parameter.square().sum() for parameter in network.parameters())).backward()
        optimiser.step()
    return network(x)


def test_the_ensemble_equals_its_members_trained_one_by_one(data, fit, monkeypatch):
    learner = EnsembleConfig(**SMALL).build(data, seed=0)
    ensemble = learner.model
    monkeypatch.setattr(learner, "steps_at_once", lambda budget: 5)
    start = ensemble.mdn.network.flat.detach().clone()
    x, y, *_ = vars(TrainingSet.of(data.samples.train, data.columns)).values()
    before = ensemble.mdn.network(x.T.expand(3, -1, -1)).mT.detach()
    fit(learner, data, steps=12)
    together = ensemble.mdn.network(ensemble.x_scaler(x.T)).mT
    assert (together - before).abs().max() > 0.1
    for member in range(3):
        torch.testing.assert_close(
            together[member], member_trained_alone(ensemble, start, member, x, y, 12), atol=2e-3, rtol=0
        )


def test_bags_and_epochs(data):
    ensemble = EnsembleConfig(**SMALL, batch_size=25).module(data.columns)
    ensemble.bags = ensemble.draw_bags(torch.arange(100))
    bags = [frozenset(bag.tolist()) for bag in ensemble.bags]
    assert [len(bag) for bag in set(bags)] == [75, 75, 75]
    first, second = torch.cat([ensemble.batch_rows(step) for step in range(6)], dim=1).chunk(2, dim=1)
    assert [set(rows.tolist()) for rows in first] == bags == [set(rows.tolist()) for rows in second]
    assert not first.equal(second)
    assert EnsembleConfig(members=1).module(data.columns).draw_bags(torch.arange(100)).shape == (1, 100)


def test_the_density_integrates_to_one_and_the_interval_to_ninety_percent(data, fit):
    ensemble = fit(EnsembleConfig(**SMALL, learning_rate=0.01).build(data, seed=0), data, steps=100)
    x, grid = data.test[0].x[:1], np.geomspace(1e-6, 1e7, 20_000)
    density = np.exp(ensemble.estimate(x.repeat(len(grid), 0)).density.log_pdf(np.stack([grid, grid], axis=1)))[:, 0]
    found = ensemble.estimate(x)
    inside = (found.lower[0, 0] < grid) & (grid < found.upper[0, 0])
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=0.003)
    assert integrate.trapezoid(density[inside], grid[inside]) == pytest.approx(0.9, abs=0.003)


def test_two_branches_are_kept_apart_where_least_squares_averages_them(fit):
    generator = np.random.default_rng(0)
    x = generator.uniform(1, 2, 600)
    data = data_from(
        {"x": x, "y": 1e9 + x * generator.choice([-1, 1], 600) + generator.normal(0, 0.05, 600)},
        targets=["y"],
        signed=["y"],
    )
    mdn = fit(EnsembleConfig(**SMALL, learning_rate=0.01).build(data, 0), data, steps=300).estimate(np.array([[1.5]]))
    assert mdn.density.cdf(1e9) == mdn.density.cdf([1e9]) == pytest.approx(0.5, abs=0.12)
    modes = mdn.density.modes("y")
    assert sorted(modes["mode"] - 1e9) == pytest.approx([-1.5, 1.5], abs=0.1)
    assert modes.share.tolist() == pytest.approx([0.5, 0.5], abs=0.12)
    assert mdn.density.pdf("y", 1e9 + np.array([0, 1.5]))[0].round(1).astype(bool).tolist() == [False, True]
    mlp = fit(MlpConfig(**SMALL).build(data, 0), data, steps=200).estimate(np.array([[1.5]]))
    assert abs(mdn.estimate - 1e9) == pytest.approx(1.5, abs=0.2)
    assert abs(mlp.estimate - 1e9) < 0.5


@pytest.mark.parametrize(
    "config",
    [
        EnsembleConfig(**SMALL, learning_rate=0.01),
        EnsembleConfig(**SMALL, learning_rate=0.01, covariance="diagonal", kernel_weight=0.5, waves=4, calibrate=True),
        MlpConfig(**SMALL, learning_rate=0.01, activation="tanh"),
        XGBoostConfig(),
        SvrConfig(),
    ],
    ids=lambda config: config.kind,
)
def test_each_model_learns_from_partly_labelled_rows_and_survives_saving(config, fit, tmp_path):
    x, odd = np.random.default_rng(0).uniform(-1, 1, 400), np.arange(400) % 2 == 1
    labels = {"a": np.where(odd, np.exp(x), np.nan), "b": np.where(odd, np.nan, -3 * x)}
    data = data_from({f"x{power}": x**power for power in range(4)} | labels, targets=["a", "b"])
    module, row = fit(config.build(data, seed=0), data, steps=200), 0.5 ** np.arange(4)[None]
    estimate = module.estimate(row).estimate[0]
    assert estimate == pytest.approx([np.exp(0.5), -1.5], abs=0.15)
    module.save(tmp_path)
    assert TablePredictor.load(tmp_path).predict(row)[["a_estimate", "b_estimate"]].iloc[0].tolist() == pytest.approx(
        estimate
    )


def test_metrics_against_values_worked_by_hand():
    truth, estimate = np.array([1.0, 10, 100, np.nan]), np.array([1.1, 5, 80, 3])
    scores = pd.DataFrame({"c/truth": truth, "c/estimate": estimate, "c/log_ratio": np.log(estimate / truth)})
    found = {metric.name: metric(scores) for metric in metrics(list(scores))}
    slope = np.polyfit(np.log10(truth[:3]), np.log10(estimate[:3]), 1)[0]
    assert found == pytest.approx(
        {"c/mdsa": 25, "c/sspb": -25, "c/rmsle": 0.42400, "c/slope": slope, "c/mae": 25.1 / 3, "c/failures": 0},
        rel=1e-4,
    )


def test_calibration_makes_an_overfitted_model_honest_on_new_groups(fit):
    generator = np.random.default_rng(0)
    lake = np.arange(2400) // 4
    x = generator.normal(size=(600, 4))[lake] + generator.normal(0, 0.05, (2400, 4))
    frame = pd.DataFrame(x).assign(lake=lake, y=x[:, 0] + generator.normal(size=600)[lake])
    data = data_from(frame, targets=["y"], group="lake", test_fraction=0.8)

    def coverage(calibrate):
        config = EnsembleConfig(layers=2, width=32, learning_rate=0.01, l2=1e-4, calibrate=calibrate)
        return fit(config.build(data, 0), data, steps=500).score(data.test[0])["y/covered"].mean()

    assert coverage(False) < 0.8
    assert 0.87 < coverage(True) < 0.98  # a few members are less sure than all, so calibrating on them errs wide


def test_calibrated_members_leave_out_each_group_equally_often(data):
    ensemble, units = EnsembleConfig(calibrate=True, bagging=0.8).module(data.columns), torch.arange(200).sqrt().long()
    has = torch.stack([torch.isin(torch.arange(200), bag) for bag in ensemble.draw_bags(units)])
    assert has.sum(0).tolist() == [8] * 200
    assert all(len(has[:, units == unit].unique(dim=1).T) == 1 for unit in units.unique())


@pytest.mark.parametrize(("inputs", "rows"), [(3, 0), (1, 1), (3, 500)])
def test_the_networks_equal_plain_products(inputs, rows):
    network, x = BatchedMlp(2, [inputs, 9, 2], torch.manual_seed(0), "relu"), torch.randn(2, inputs, rows)
    network.flat.data.normal_()
    (inner, offset), (weight, bias) = network.layers(network.flat)
    for has_gradients in (False, True):
        with torch.set_grad_enabled(has_gradients):
            torch.testing.assert_close(network(x), weight @ (inner @ x + offset).relu() + bias)


def test_bfloat16_reaches_the_networks_and_nothing_else(data, fit):
    config = EnsembleConfig(**SMALL, kernel_weight=0.3, estimate="median")
    plain, reduced = (fit(config.build(data, 0), data, steps=20, precision=each) for each in ("32-true", "bf16-mixed"))
    assert not plain.model.mdn.network.flat.equal(reduced.model.mdn.network.flat)
    for part in ("kernel", "novelty", "x_scaler"):
        torch.testing.assert_close(
            *(getattr(each.model, part).state_dict() for each in (plain, reduced)), atol=0, rtol=0
        )
    ratios = np.divide(*(each.estimate(data.test[0].x).estimate for each in (plain, reduced)))
    assert np.quantile(abs(ratios - 1), 0.9) < 0.02


def test_cross_validation_scores_each_row_by_a_model_that_never_saw_it(fit):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(60, 4)), columns=[*"abcy"])
    data = SimulatedConfig(targets=["y"]).build_from(from_frame(frame))
    model = fit(XGBoostConfig(learning_rate=0.5).build(data, seed=0), data, steps=40)
    scores = model.score(data.test[0])
    assert (model.trainer.global_step, scores["item"].tolist()) == (40, list(range(60)))
    assert scores["y/error"].abs().mean() > 0.7  # y is noise
    assert (TablePredictor(model).predict(frame).y_estimate - frame.y).abs().max() < 0.1


def test_disturbed_training_bears_a_negative_blue_band(data, fit):
    def shift(disturbed):
        config = EnsembleConfig(**SMALL, learning_rate=0.01, logarithms=True, shape=True, disturbed=disturbed)
        ensemble, x = fit(config.build(data, 0), data, steps=300), data.test[0].x
        errors = 0.002 * np.exp(-2.5 * np.linspace(0, 1, 7))
        assert np.mean(x[:, 0] < errors[0]) > 0.1
        return np.abs(np.log(ensemble.estimate(x - errors).estimate / ensemble.estimate(x).estimate)).mean()

    assert shift(0.25) < 0.7 * shift(0.0)
