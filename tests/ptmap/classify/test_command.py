from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from illposed.ptmap.backbones import pretrained
from illposed.ptmap.backbones.weights import Weights
from illposed.ptmap.predict import TaskPredictor

COLOURS = {"=red": (200, 40, 40), "green & co": (40, 200, 40), "blue": (40, 40, 200)}


@pytest.fixture
def photos(outputs, monkeypatch):
    """Noisy colours, and a backbone that only shrinks them. The slow tests use real ones."""
    settings = {"input_size": (3, 4, 4), "mean": (0, 0, 0), "std": (1, 1, 1)}
    monkeypatch.setattr(pretrained, "load", lambda *given: pretrained.Backbone(lambda x: x.flatten(1), settings))
    monkeypatch.setattr(
        "illposed.ptmap.classify.command.find_backbone", lambda name: Weights(name, "timm", Path(__file__))
    )
    generator = np.random.default_rng(0)

    def save(name, colour):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((colour + generator.integers(-30, 30, (8, 8, 3))).astype(np.uint8)).save(name)

    for shots, (name, colour) in enumerate(COLOURS.items(), 1):
        for shot in range(shots):
            save(f"known/{name}/{shot}.png", colour)
    for number in range(12):
        save(f"known/new/day {number % 2}/{number:02}&.PNG", COLOURS["=red" if number < 10 else "green & co"])


@pytest.mark.usefixtures("photos")
def test_folders_with_unequal_labels_an_absent_class_and_a_broken_image(cli):
    Path("known/new/broken.jpg").write_bytes(b"not a picture")
    out = cli("classify", "known", "known/new", "-o", "labels.csv").out
    assert all(words in out for words in ("12 items, from 6 labels in 3 classes", "broken.jpg", "100% (5 of 5"))
    table = pd.read_csv("labels.csv", index_col="item")
    assert (list(table), table.label["day 1/11&.PNG"]) == (["label", "confidence"], "green & co")
    assert table.label.value_counts(dropna=False).tolist() == [10, 2, 1]
    assert set(table.label.dropna()) == {"'=red", "green & co"}
    page = Path("labels_review.html").read_text(encoding="utf-8")
    assert (page.count("<img"), "green &amp; co" in page) == (12, True)

    Path("known/new/day 0/00&.PNG").rename("one.png")
    assert cli("classify", "known", "one.png", "-o", "one.csv").refused("broken.jpg")
    Path("known/new").rename("new")
    cli("classify", "known", "one.png", "-o", "one.csv")
    assert pd.read_csv("one.csv").to_numpy()[:, :2].tolist() == [["one.png", "'=red"]]


def test_feature_files_of_each_kind_give_the_same_labels(cli, clusters):
    with np.load(clusters) as arrays:
        features, labels = arrays["features"], arrays["labels"]
    names, known = np.array([f"Kind {each}" for each in range(12)]), np.arange(360) % 30 < 3
    np.savez("known.npz", features=features[known], labels=labels[known], class_names=names)
    np.save("new.npy", features[~known])
    pd.DataFrame(features[known]).add_prefix("f").assign(Class=names[labels[known]]).to_csv(
        "known.csv", sep=";", decimal=","
    )
    pd.DataFrame(features[~known]).add_prefix("f").iloc[:, ::-1].to_csv("new.csv", index=False)
    assert cli("classify", "known.npz", "new.npy", "-o", "a.csv").code == 0
    assert cli("classify", "known.csv", "new.csv", "-o", "b.csv").code == 0
    found = pd.read_csv("a.csv")
    pd.testing.assert_frame_equal(found, pd.read_csv("b.csv"), atol=1e-3)
    assert found.item.tolist() == list(range(324))
    assert np.mean(found.label == names[labels[~known]]) > 0.7

    lines = Path("new.csv").read_text(encoding="utf-8").splitlines()
    Path("gap.csv").write_text("\n".join([lines[0], "," * 63, *lines[1:]]), encoding="utf-8")
    assert "1 cannot be read" in cli("classify", "known.csv", "gap.csv", "-o", "c.csv").out
    assert pd.read_csv("c.csv").label[1:].tolist() == found.label.tolist()
    np.savetxt("bare.csv", features, delimiter=",")
    assert cli("classify", "known.npz", "bare.csv", "-o", "c.csv").refused("names its columns")
    np.save("narrow.npy", features[:, :9])
    np.savez("one.npz", features=features[:3], labels=labels[:3])
    assert cli("classify", "known.npz", "narrow.npy", "-o", "c.csv").refused("64 features", "one backbone")
    assert cli("classify", "one.npz", "new.npy", "-o", "c.csv").refused("one class")
    assert cli("classify", "new.npy", "new.npy", "-o", "c.csv").refused("no labels")
    assert cli("classify", "known.csv", "new.csv", "-o", "new.csv").refused("overwrite")


def test_a_run_keeps_what_its_base_classes_taught(cli, clusters):
    with np.load(clusters) as arrays:
        features, labels = arrays["features"], arrays["labels"]
    for name, rows in (("base", labels < 6), ("novel", labels >= 6)):
        np.savez(name, features=features[rows], labels=labels[rows])
    command = ["run", "experiment=ptmap", "model=ptmap/bavardage", "data=ptmap/features", "data.path=novel.npz"]
    command += ["data.episodes=5", "tracking=none"]
    assert cli(*command).refused("data.base_path")
    assert cli(*command, f"data.base_path={clusters}").refused("test items too")
    run = cli(*command, "data.base_path=base.npz").run
    base = TaskPredictor.load(run.model).module.base
    roots = np.sqrt(features[labels < 6] + 1e-6)
    assert base.mean == pytest.approx((roots / np.linalg.norm(roots, axis=1, keepdims=True)).mean(0), abs=1e-5)
    assert cli("classify", "novel.npz", "base.npz", "-o", "a.csv", "--run", run.id).code == 0


@pytest.mark.slow
def test_editing_ones_own_classifier_runs_its_row_alone(spawn, monkeypatch, tmp_path):
    source = "from illposed.ptmap.config import OwnClassifier\nclass Mine(OwnClassifier):\n"
    source += "    def scores(self, support, labels, queries):\n        return queries @ support.T\n"
    Path("conf/table").mkdir(parents=True)
    Path("conf/table/mine.yaml").write_text(
        "title: Mine\noverrides: [experiment=ptmap, data.episodes=20, tracking=none]\ncolumns: [{label: Accuracy}]\n"
        "rows: [{label: Best}, {label: Mine, overrides: [model=ptmap/own, model._target_=mine.Mine]}]\n",
        encoding="utf-8",
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    tables = []
    for text in (source, source.replace("return ", "return -")):
        Path("mine.py").write_text(text, encoding="utf-8")
        tables.append(pd.read_csv(spawn("table", "mine", "--config-dir", "conf").finish().folder / "table.csv"))
    assert (tables[0].runs == tables[1].runs).tolist() == [True, False]
    assert tables[0]["mean"][1] > 50 > tables[1]["mean"][1]
