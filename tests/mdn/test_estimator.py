import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from illposed.core.errors import UserError
from illposed.core.fitting import recipe
from illposed.core.io.places import CONF
from illposed.mdn.estimator import MDNRegressor
from illposed.water.config import Reflectance
from illposed.water.predict import WaterPredictor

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

    from illposed.lab.config.overrides import plain_config
    from illposed.lab.config.validation import instantiate

    for name in ("mdn/best", "mdn/xgboost", "ptmap/best", "ptmap/wrn", "n2n/best", "n2n/paper_mri"):
        with initialize_config_dir(str(CONF), version_base="1.3"):
            assert recipe(name) == instantiate(plain_config(compose("config", [f"model={name}"]))["model"], "model")


def test_numbers_reach_the_model_without_becoming_text(lakes, monkeypatch):
    frame = pd.read_csv(lakes).filter(regex="Rrs|Chla")
    x = frame.drop(columns="Chla")
    monkeypatch.setattr("illposed.core.io.tables.table._as_text", lambda column: pytest.fail(f"{column.name} as text"))
    model = MDNRegressor(settings=SMALL | {"steps": 5}, recogniser=Reflectance()).fit(x, frame.Chla)
    predictor, x.iloc[0, 0], x.iloc[1, 1] = WaterPredictor(model.predictor_.module), np.nan, -999
    by_name, in_order = predictor.predict(x), predictor.predict(x.to_numpy())
    converted = predictor.predict((np.pi * x[2:]).rename(columns=lambda name: name.replace("Rrs", "rhow")))
    assert by_name.flag[:2].tolist() == ["missing: Rrs_443", "missing: Rrs_490"]
    pd.testing.assert_frame_equal(by_name, in_order)
    np.testing.assert_allclose(converted.Chla_estimate, by_name.Chla_estimate[2:], rtol=1e-4)
    with pytest.raises(UserError, match="a column for each of Rrs_443"):
        predictor.predict(np.ones((2, 3)))
