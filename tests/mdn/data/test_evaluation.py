"""A trained model on other tables: `illposed evaluate`, and `init_from`."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from illposed.core.saved import read_weights
from illposed.water.predict import WaterPredictor
from illposed.water.simulation import simulate

QUIET = "tracking=none"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("illposed.mdn.learner.TableLearner.figures", lambda *given: {})


@pytest.fixture
def other(outputs):
    """Other lakes, as another program writes them: in rhow, at slightly other bands, with no TSS and no lake."""
    table = simulate(40, seed=7)
    bands = (np.pi * table.filter(like="Rrs_")).rename(columns=lambda name: f"rhow_{int(name[4:]) + 2}")
    bands.iloc[:, ::-1].assign(Chla=table.Chla).to_csv("other.csv", index=False)
    return table


def overlaps(run):
    return [each["text"] for each in run.result["caveats"] if each["kind"] == "overlap"]


def of_the_test(run):
    return {name: value for name, value in run.result["metrics"].items() if name.startswith("test/")}


def test_a_run_gives_its_own_figures_again_and_scores_all_rows_of_another_table(cli, small_mdn, other):
    run = cli(*small_mdn, "data.group=lake", QUIET).run
    again = cli("evaluate", run.id).run
    assert (of_the_test(again), overlaps(again)) == (pytest.approx(of_the_test(run), rel=1e-4), [])
    expected = WaterPredictor.load(run.model).predict(other).Chla_estimate
    for key in ("path", "test_path"):
        tested = cli("evaluate", run.id, f"data.{key}=other.csv", "+metrics.fit=sklearn.metrics.r2_score").run
        np.testing.assert_allclose(tested.scores()["Chla/estimate"], expected, rtol=1e-4)
        assert tested.result["metrics"]["test/Chla/fit"] == pytest.approx(r2_score(other.Chla, expected), rel=1e-3)
        assert not overlaps(tested) and "test/TSS/mdsa" not in tested.result["metrics"]
    assert cli("evaluate", run.id, "data.features=[Rrs_443]").refused("keeps its columns")
    assert cli("evaluate", run.id, "data.targets=[aCDOM440]").refused("estimates Chla, TSS")


@pytest.mark.parametrize(
    ("model", "has_learnt"),
    [(["model.members=2"], True), (["model=mdn/xgboost"], True), (["model=mdn/formula"], False)],
)
def test_rows_that_a_cross_validated_model_has_learnt_from_are_marked(cli, lakes, model, has_learnt):
    data = ["data=mdn/table", f"data.path={lakes}", "data.targets=[Chla]", "data.folds=2"]
    run = cli("run", "experiment=mdn", *model, *data, "trainer.max_steps=5", QUIET).run
    pd.concat([pd.read_csv(lakes)[:10], simulate(30, seed=7)]).to_csv("mixed.csv", float_format="%.5g")
    for overrides, count in (([], "150 of the 150"), (["data.path=mixed.csv"], "10 of the 40")):
        found = overlaps(cli("evaluate", run.id, *overrides).run)
        assert [count in text for text in found] == ([True] if has_learnt else [])


def test_init_from_keeps_the_scalers_and_remembers_the_earlier_rows(cli, small_mdn, other, lakes):
    first = cli(*small_mdn, QUIET).run
    other.assign(Chla=3 * other.Chla).to_csv("richer.csv")
    continued = [*small_mdn, "data.path=richer.csv", "data.folds=2", f"init_from={first.id}", QUIET]
    second = cli(*continued, "model.learning_rate=1e-9").run
    before, after = read_weights(first.model), read_weights(second.model)
    for name in ("x_scaler.centre", "y_scaler.spread", "directions", "mdn.network.flat"):
        np.testing.assert_allclose(after[name], before[name], atol=1e-6)
    assert (
        WaterPredictor.load(second.model).module.columns.targets
        == WaterPredictor.load(first.model).module.columns.targets
    )
    assert (
        not overlaps(second) and "120 of the 150" in overlaps(cli("evaluate", second.id, f"data.path={lakes}").run)[0]
    )
    assert cli(*continued, "model.activation=tanh").refused("model.activation=relu")
    assert cli(*continued, "data.targets=[TSS]").refused("data.targets=[Chla,TSS]")


@pytest.mark.parametrize("outputs_name", ["outputs"])
def test_the_first_releases_models_are_tested_and_continued(cli):
    with tarfile.open(Path(__file__).parents[2] / "formats" / "format_1.tar.xz") as archive:
        archive.extractall(".", filter="data")
    for name in ("best", "svr", "solid"):
        tested = cli("evaluate", f"mdn_{name}", "data.path=new.csv", "data.test_path=null", QUIET).run
        expected = pd.read_csv(f"expected/mdn_{name}.csv").TSS_estimate
        np.testing.assert_allclose(tested.scores()["TSS/estimate"], expected, rtol=1e-3)
        assert not overlaps(tested)
    data = ["data=mdn/table", "data.path=lakes.csv", "data.targets=[Chla,TSS]", "trainer.max_steps=2", QUIET]
    run = cli("run", "experiment=mdn", *data, "model.members=2", "model.width=8", "init_from=mdn_best").run
    assert "60 of the 60" in overlaps(run)[0]
