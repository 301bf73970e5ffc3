"""Classifiers and metrics of the user's own."""

import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch

from illposed.core.errors import UserError
from illposed.ptmap.predict import TaskPredictor
from illposed.ptmap.solvers.own import Own

EXAMPLE = Path(__file__).parents[3] / "examples" / "own_parts" / "transductive.py"
RUN = ["run", "experiment=ptmap", "data.episodes=20", "tracking=none"]
TASK = {"support": np.eye(2), "labels": np.array(["cat", "dog"]), "queries": np.array([[0.1, 1.0], [1.0, 0.2]])}
MINE = """
from illposed.ptmap.config import OwnClassifier

def dot(support, labels, queries, scale=1.0):
    import helper
    return helper.SIGN * scale * queries @ support.T

class Dot(OwnClassifier):
    scale: float = 1.0
    def scores(self, support, labels, queries):
        return dot(support, labels, queries, self.scale)

def worst_recall(truth, predicted):
    return min((predicted[truth == each] == each).mean() for each in set(truth))
"""


def accuracy(finished):
    return finished.run.result["metrics"]["test/accuracy"]


def test_the_example_equals_the_built_in_soft_k_means_and_is_tuned(cli, write):
    write("transductive.py", EXAMPLE.read_text(encoding="utf-8"))
    assert len(EXAMPLE.read_text(encoding="utf-8").splitlines()) <= 20
    own = [*RUN, "model=ptmap/own", "model.classifier=transductive.SoftKMeans"]
    built_in = cli(*RUN, "model=ptmap/soft_kmeans", "model.temperature=4.0", "model.centre_updates=10")
    assert accuracy(cli(*own, "model.classifier.temperature=4")) == pytest.approx(accuracy(built_in), abs=0.1)
    assert accuracy(cli(*own)) != pytest.approx(accuracy(built_in), abs=0.1)
    assert cli(*own, "model.classifier.temprature=4").refused("temperature")
    assert cli(*own, "-m", "model.classifier.temperature=interval(1,30)", "search.trials=2").code == 0


@pytest.mark.parametrize(
    "choice",
    [
        "model.classifier=mine.dot model.classifier.scale=-1",
        "model=ptmap/own model.classifier=mine.dot model.classifier.scale=-1",
        "model=ptmap/own model._target_=mine.Dot +model.scale=-1.0",
    ],
)
def test_a_saved_classifier_runs_its_own_copy_of_the_code_once_agreed(cli, write, monkeypatch, choice):
    write("mine.py", MINE)
    write("helper.py", "SIGN = -1")
    finished = cli(*RUN, *choice.split())
    assert accuracy(finished) > 50
    write("helper.py", "SIGN = 1")
    np.savez("known.npz", features=TASK["support"], labels=TASK["labels"])
    np.save("new.npy", TASK["queries"])
    command = ["classify", "known.npz", "new.npy", "-o", "labels.csv", "--run", finished.run.id]
    assert cli(*command).refused("mine.", "--yes")
    with pytest.raises(UserError, match="Nothing was run"):
        TaskPredictor.load(finished.run.model)
    assert cli(*command, "--yes").code == 0
    assert pd.read_csv("labels.csv").label.tolist() == ["dog", "cat"]
    monkeypatch.setenv("ILLPOSED_YES", "1")
    elsewhere = shutil.copytree(finished.run.model, "elsewhere")
    assert mlflow.pyfunc.load_model(elsewhere).predict(TASK).tolist() == ["dog", "cat"]


def test_an_own_metric_scores_each_episode(cli, write):
    write("mine.py", MINE)
    run = cli(*RUN, "+metrics.worst=mine.worst_recall", "+metrics.share=sklearn.metrics.accuracy_score").run
    metrics = run.result["metrics"]
    assert 100 * metrics["test/share"] == pytest.approx(metrics["test/accuracy"])
    assert 0 < metrics["test/worst"] < metrics["test/share"]


def test_the_own_model_needs_one_classifier(cli, write):
    write("mine.py", MINE)
    assert cli(*RUN, "model=ptmap/own").refused("model.classifier=")
    assert cli(*RUN, "model=ptmap/own", "model._target_=mine.Dot", "model.classifier=mine.dot").refused("Leave")


@pytest.mark.parametrize(
    ("classifier", "complaint"),
    [
        (lambda support, labels, queries: labels, r"shape \(2, 2\).* returned the shape \(2,\)"),
        (lambda support, labels, queries: None, "returned NoneType"),
        (lambda support, labels, queries: queries * torch.nan, "NaN"),
        (lambda support, labels, queries: queries / 0, "infinite"),
        (object(), "__call__"),
    ],
)
def test_a_wrong_answer_is_explained(classifier, complaint):
    with pytest.raises(UserError, match=complaint):
        TaskPredictor(Own(classifier)).predict(TASK)


def test_probabilities_in_place_of_logits_get_a_warning(caplog):
    TaskPredictor(Own(lambda support, labels, queries: queries.softmax(1).log().numpy())).predict(TASK)
    assert not caplog.text
    TaskPredictor(Own(lambda support, labels, queries: queries.softmax(1))).predict(TASK)
    assert "probabilities" in caplog.text
