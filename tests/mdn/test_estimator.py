import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from illposed.core.fitting import fit, recipe
from illposed.core.io.places import CONF
from illposed.mdn.config import TableConfig
from illposed.mdn.estimator import MDNRegressor

SMALL = {"members": 3, "steps": 150, "width": 32}


def test_it_works_in_a_pipeline_under_cross_validation():
    x = np.random.default_rng(0).normal(size=(200, 3)) * [1, 50, 1]
    scores = cross_val_score(make_pipeline(StandardScaler(), MDNRegressor(settings=SMALL)), x, x @ [2, 0.02, 0], cv=2)
    assert scores.min() > 0.9


def test_frames_and_several_targets_keep_their_shape(lakes):
    table = pd.read_csv(lakes)
    x, y = table.filter(like="Rrs").iloc[:, ::-1], table[["Chla", "TSS"]]
    model = MDNRegressor(settings=SMALL).fit(x, y)
    (lower, upper), estimates = model.predict_interval(x), model.predict(x)
    np.testing.assert_allclose(estimates[:, 1], model.predictor_.predict(table).TSS_estimate, rtol=1e-5)
    assert ((lower <= y) & (y <= upper)).mean(axis=None) > 0.8
    with pytest.raises(ValueError, match="feature names"):
        model.predict(x.iloc[:, 1:])


def test_python_gets_the_recipes_that_hydra_composes():
    from hydra import compose, initialize_config_dir

    from illposed.lab.config.job import instantiate
    from illposed.lab.config.overrides import plain_config

    for name in ("mdn/best", "mdn/xgboost", "ptmap/best", "ptmap/wrn", "n2n/best", "n2n/paper_mri"):
        with initialize_config_dir(str(CONF), version_base="1.3"):
            assert recipe(name) == instantiate(plain_config(compose("config", [f"model={name}"]))["model"], "model")


def test_folds_in_one_batch_learn_what_they_would_alone(lakes, monkeypatch):
    data = TableConfig(path=lakes, targets=["Chla", "TSS"]).build()  # its folds have batches of several sizes
    alone = fit(recipe("mdn/best", **SMALL), data, max_steps=20)
    monkeypatch.setattr("illposed.mdn.crossvalidation.ONE_BY_ONE", ())
    together = fit(recipe("mdn/best", **SMALL), data, max_steps=20)
    assert not together.cohort.network.flat.equal(alone.cohort.network.flat)
    for ours, theirs in zip([together.final, *together.folds], [alone.final, *alone.folds], strict=True):
        np.testing.assert_allclose(ours.network.flat.detach(), theirs.network.flat.detach(), atol=1e-4)
