"""Test items decide nothing, and what qualifies a figure goes wherever the figure does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from illposed.core.fitting import fit, recipe
from illposed.mdn.config import TableConfig
from illposed.n2n.config import BundledConfig, BurstsConfig

pytestmark = pytest.mark.usefixtures("outputs")


def plain_table():
    x = np.random.default_rng(0).random((60, 2))
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": np.exp(3 * x[:, 0])})


@pytest.mark.parametrize("folds", [1, 3])
def test_a_held_out_label_changes_nothing_in_the_model_that_scores_it(cli, folds):
    command = ["run", "experiment=mdn", "model=mdn/mlp", "data=mdn/table", "data.path=t.csv", "data.targets=[y]"]
    command += [f"data.folds={folds}", "trainer.max_steps=5", "model.layers=1", "tracking=none"]
    (table := plain_table()).to_csv("t.csv", index=False)
    before = cli(*command).run.scores().set_index("item")
    table.loc[changed := before.index[0], "y"] = 0
    table.to_csv("t.csv", index=False)
    after = cli(*command).run.scores().set_index("item")
    together = (before.index[before.fold == before.fold[changed]] if folds > 1 else before.index).drop(changed)
    np.testing.assert_allclose(after["y/estimate"][together], before["y/estimate"][together], rtol=1e-6)


def test_a_row_in_two_folds_is_an_overlap():
    pd.concat([plain_table().assign(part=0), plain_table()[:7].assign(part=1)]).to_csv("t.csv", index=False)
    notes = TableConfig(path="t.csv", targets=["y"], folds="part").build().notes
    assert any(getattr(note, "kind", None) == "overlap" and "14 test rows" in note for note in notes)


def test_a_test_row_that_was_rounded_or_lost_a_label_is_an_overlap_still(lakes):
    table = pd.read_csv(lakes)
    table[:100].to_csv("train.csv", index=False)
    table[80:].assign(TSS=table.TSS.where(table.index % 2 == 0)).to_csv("test.csv", index=False, float_format="%.5g")
    config = TableConfig(path="train.csv", test_path="test.csv", targets=["Chla", "TSS"], features=["Rrs_*"])
    assert any(note.startswith("Overlap: 20 test rows") for note in config.build().notes)


def test_other_exposures_of_a_training_scene_are_an_overlap(bursts):
    bursts("scenes", scenes=3, frames=4, side=96)
    bursts("test", seed=1, side=96)
    assert not any("Overlap" in note for note in BurstsConfig(path="scenes", test_path="test").build().notes)
    Path("test/again").mkdir()
    for name in ("2.png", "3.png"):
        Path("scenes/s01", name).rename(Path("test/again", name))
    assert (
        "Overlap: these test scenes look like training scenes: again"
        in BurstsConfig(path="scenes", test_path="test").build().notes
    )


def test_tested_scenes_and_clean_images_are_left_out_of_training(bursts):
    clean = bursts("scenes", scenes=3)
    (copies := Path("elsewhere/copy")).mkdir(parents=True)
    for frame in (0, 1):
        Image.open(f"scenes/s02/{frame}.png").save(copies / f"{frame}.tif")
    for test_path in ("scenes/s02", "elsewhere"):
        data = BurstsConfig(path="scenes", test_path=test_path).build()
        assert [burst.name for burst in data.train.bursts] == ["s00", "s01"]
    notes = BurstsConfig(path="scenes", test_path="scenes").build().notes
    assert "overlap" in [getattr(note, "kind", None) for note in notes]

    Path("scenes/clean").mkdir()
    for scene, pixels in clean.items():
        Image.fromarray(pixels).save(f"scenes/clean/{scene}.png")
    assert [burst.name for burst in BurstsConfig(path="scenes", clean_path="scenes/clean").build().train.bursts] == [
        *clean
    ]


def test_dropped_pixels_of_a_target_teach_nothing():
    """With every target pixel dropped, a loss that heeds the mask has no gradient."""
    data = BundledConfig(target_noise="bernoulli", target_levels=[1.0, 1.0]).build()
    model = fit(recipe("n2n/best", widths=[4, 4], crop=16), data, max_steps=3)
    assert not model.network.output.weight.any()


@pytest.mark.parametrize(
    ("space", "given"),
    [
        ("data: {group: {choices: [lake, station]}}", []),
        ("data: {features: {choices: [Rrs_443, Rrs_490]}}", []),
        ("data: {folds: {low: 2, high: 4}}", []),
        ("data: {path: {choices: [lakes.csv, other.csv]}}", []),
        ("seed: {low: 0, high: 9}", ["data.seed=${seed}"]),
    ],
)
def test_a_search_cannot_move_the_split(cli, small_mdn, outputs, space, given):
    Path("conf/search").mkdir(parents=True)
    Path("conf/search/mine.yaml").write_text(f"objectives: minimize headline\nspace: {{{space}}}", encoding="utf-8")
    command = [each for each in small_mdn if not each.startswith(("data.folds", "data.path"))]
    Path("conf/data").mkdir()
    Path("conf/data/mine.yaml").write_text("defaults: [mdn/table@_here_, _self_]\npath: lakes.csv", encoding="utf-8")
    assert cli(*command, "data=mine", "--config-dir", "conf", "search=mine", *given).refused("held out")
    assert not outputs.runs()


def test_every_caveat_reaches_comparisons_and_tables(cli, small_mdn, lakes):
    table = pd.read_csv(lakes)
    table.assign(**{band: 1000 * table[band] for band in table.filter(like="Rrs")}).to_csv("counts.csv", index=False)
    shared = [each for each in small_mdn[1:] if "folds" not in each and "targets" not in each]
    Path("conf/table").mkdir(parents=True)
    Path("conf/table/mine.yaml").write_text(
        f"title: Mine\noverrides: {[*shared, 'data.targets=[Chla]', 'tracking=none']}\ncolumns: [{{label: Error}}]\n"
        "rows: [{label: Plain}, {label: Odd, overrides: [data.test_path=counts.csv, trainer.max_steps=2]}]",
        encoding="utf-8",
    )
    folder = cli("table", "mine", "--config-dir", "conf").folder
    for text in (*((folder / name).read_text(encoding="utf-8") for name in ("table.md", "table.tex", "report.html")),):
        assert "its scores mean nothing (Odd)" in text and "Budget: 2 steps" in text
    assert pd.read_csv(folder / "table.csv").caveats.str.contains("mean nothing", na=False).tolist() == [False, True]
    assert "its scores mean nothing" in cli("compare", "mine").out
