import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import rasterio

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_parts" / "trunk.py"


def test_the_example_is_cross_validated_and_then_predicts_tables_and_scenes(cli, lakes, monkeypatch):
    assert len(EXAMPLE.read_text(encoding="utf-8").splitlines()) <= 20
    shutil.copy(EXAMPLE, "trunk.py")
    data = ["data=mdn/table", f"data.path={lakes}", "data.targets=[TSS]", "data.folds=2"]
    own = ["model.network=trunk.Trunk", "model.network.width=24", "model.members=3", "model.kernel_weight=0"]
    run = cli("run", "experiment=mdn", *data, *own, "model.steps=100", "tracking=none").run
    assert (run.scores().fold.nunique(), len(run.scores())) == (2, 150)
    assert run.result["metrics"]["test/TSS/mdsa"] < 45  # the median of the labels has over 100
    assert run.result["metrics"]["test/TSS/coverage90"] > 0.8

    Path("trunk.py").unlink()  # the model has its own copy
    assert cli("predict", run.id, lakes, "-o", "out.csv").refused("trunk.Trunk", "--yes")
    assert cli("predict", run.id, lakes, "-o", "out.csv", "--yes").code == 0
    table = pd.read_csv("out.csv")
    bands = table.filter(like="Rrs_")
    grid = {"width": 15, "height": 10, "count": 7, "dtype": "float32", "transform": rasterio.Affine.scale(2, -2)}
    with rasterio.open("scene.tif", "w", **grid) as scene:
        scene.write(bands.to_numpy().T.reshape(7, 10, 15))
        scene.descriptions = list(bands)
    assert cli("predict", run.id, "scene.tif", "-o", "map.tif", "--yes").code == 0
    with rasterio.open("map.tif") as mapped:
        np.testing.assert_allclose(mapped.read(1).ravel(), table.TSS_estimate, rtol=1e-3)
    monkeypatch.setenv("ILLPOSED_YES", "1")
    served = mlflow.pyfunc.load_model(str(shutil.copytree(run.model, "served")))
    np.testing.assert_allclose(served.predict(bands).TSS_estimate, table.TSS_estimate, rtol=1e-4)
