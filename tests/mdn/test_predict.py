import numpy as np
import pandas as pd
import pytest


def test_every_complete_row_gets_an_estimate_and_every_other_a_reason(cli, small_mdn, lakes, read_text_table):
    run = cli(*small_mdn, "tracking=none", "name=my lake").run
    table = read_text_table(lakes)
    table.loc[0:4, "Rrs_443"] = ["-0.001", "1e30", "", "cloud", "-999"]
    table.loc[5, ["Rrs_443", "Rrs_490", "Rrs_560", "Rrs_665", "Rrs_705"]] = ["0.006", "0.001", "0.02", "0.001", "0.02"]
    table.iloc[:, ::-1].to_csv("new.csv", index=False)

    assert "Estimated 147 of 150" in cli("predict", "my lake", "new.csv", "-o", "out/estimates.csv").out
    written = read_text_table("out/estimates.csv")
    pd.testing.assert_frame_equal(written[table.columns], table)
    assert list(written.columns[-7:]) == [
        f"{t}_{part}" for t in ("Chla", "TSS") for part in ("estimate", "lower", "upper")
    ] + ["flag"]
    causes = ["negative", "outside the training range", "missing", "not a number", "missing"]
    assert written.flag[:5].tolist() == [f"{cause}: Rrs_443" for cause in causes]
    assert written.flag[5] == "unlike the training data"
    assert (written.flag == "").mean() > 0.9

    numbers = pd.read_csv("out/estimates.csv").drop(index=[2, 3, 4])
    assert np.isfinite(numbers.filter(regex="estimate|lower|upper")).all(axis=None)
    assert numbers.eval("0 < Chla_lower <= Chla_estimate <= Chla_upper").all()
    scores = run.scores().query("item > 5")
    assert numbers.Chla_estimate[scores["item"]].to_numpy() == pytest.approx(scores["Chla/estimate"], rel=1e-4)

    cli("predict", run.id[:5], "out/estimates.csv", "-o", "again.csv")
    assert {"input_flag", "flag"} <= set(read_text_table("again.csv"))
    means = pd.read_csv(lakes)[9:].filter(like="Rrs").mean().to_frame().T
    pd.concat([table[9:], means.assign(station="Average")]).to_csv("footed.csv", index=False)
    assert "Estimated 141 of 142" in cli("predict", run.id, "footed.csv", "-o", "again.csv").out
    assert cli("predict", run.folder, "new.csv", "-o", "./new.csv").refused("overwrite")
    table.drop(columns="Rrs_665").to_csv("short.csv")
    assert cli("predict", run.id, "short.csv", "-o", "never.csv").refused("Rrs_665", "needs")


def test_a_signed_target_is_scored_by_rmse_and_likelihood(cli):
    x = np.random.default_rng(0).normal(size=100)
    pd.DataFrame({"x": x, "heat (°C)": 2 * x}).to_csv("plain.csv")
    arguments = [
        "data=mdn/table",
        "data.path=plain.csv",
        "data.targets=[heat (°C)]",
        "trainer.max_steps=5",
        "model.members=1",
    ]
    finished = cli("run", "experiment=mdn", *arguments)
    assert "Features: x\n" in finished.err
    assert "could not be updated" not in finished.err
    names = {key.rpartition("/")[2] for key in finished.run.result["metrics"]}
    assert names == {"rmse", "mae", "r2", "nll", "coverage90", "width90"}
    assert {"estimates", "errors", "coverage", "density"} <= {file.stem for file in finished.folder.glob("figures/*")}
