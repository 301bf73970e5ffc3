"""Backbones of the user's own: trained here, or ready."""

from pathlib import Path

import numpy as np
import pytest
import torch

from illposed.core.errors import UserError
from illposed.core.io.hashing import Version
from illposed.core.parts import Part
from illposed.ptmap.backbones import extraction
from illposed.ptmap.backbones.weights import OwnBackbone
from illposed.ptmap.config import ImagesConfig

pytestmark = pytest.mark.usefixtures("folders")
DATA = ["data=ptmap/images", "data.ways=2", "data.queries=2", "data.episodes=5", "tracking=none"]
DATA += ["data.path=novel", "data.base_path=base", "data.image_size=16"]
MINE = """
import importlib
import numpy as np
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.layer = nn.Linear(3 * 16 * 16, width)
    def forward(self, images):
        import helper
        return helper.finish(self.layer(images.view(len(images), -1)))

def scaled(images, file="scale.npy"):
    return importlib.import_module("hid" + "den").SCALE * images.flatten(1) ** torch.from_numpy(np.load(file))

def maps(images):
    return images

def logarithm(images):
    return (images.flatten(1) - 0.5).log()
"""
HELPER = "def finish(x):\n    return x.abs()"


@pytest.fixture(autouse=True)
def mine(write):
    write("mine.py", MINE)
    write("helper.py", HELPER)
    write("hidden.py", "SCALE = 1")
    for name in ("scale.npy", "named.npy"):
        np.save(name, np.ones(1, np.float32))


def features(target, **arguments):
    extractor = extraction.FeatureExtractor(OwnBackbone(Part(target, arguments)), 16)
    return extractor([Version.of(file) for file in sorted(Path("novel").rglob("*.png"))], "cpu")


def labels(cli, *options):
    finished = cli("classify", "novel", "new", "-o", "labels.csv", *options)
    assert finished.code == 0, finished.err
    return Path("labels.csv").read_bytes()


def test_cached_features_follow_all_that_decides_them(write, monkeypatch):
    first, plain = features("mine.Net"), features("mine.scaled")
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "_extract", None)
        torch.rand(1)  # its random weights do not depend on what was drawn before
        np.testing.assert_array_equal(features("mine.Net"), first)
    assert features("mine.Net", width=3).shape == (12, 3)

    # This edit shows only in a batch of twelve, and so not on the images that a backbone is tried on.
    write("helper.py", HELPER + " * (2 if len(x) == 12 else 1)")
    np.testing.assert_allclose(features("mine.Net"), 2 * first)
    # No import statement or argument leads to these.
    write("hidden.py", "SCALE = 3")
    np.testing.assert_allclose(features("mine.scaled"), 3 * plain)
    np.save("scale.npy", np.full(1, 2, np.float32))
    np.testing.assert_allclose(features("mine.scaled"), 3 * plain**2, rtol=1e-5)


@pytest.mark.parametrize(
    ("target", "complaint"), [("mine.maps", r"returned the shape \(4, 3"), ("mine.logarithm", "NaN")]
)
def test_wrong_features_are_explained(target, complaint):
    with pytest.raises(UserError, match=complaint):
        features(target)


def test_a_name_of_timm_is_no_import_path(write):
    write("resnet18.py", "")
    assert ImagesConfig(path="novel").backbone == ImagesConfig(path="novel", backbone="resnet18.a1_in1k").backbone
    assert ImagesConfig(path="novel", backbone="mine.Net").backbone == Part("mine.Net")


def test_a_run_on_a_ready_backbone_follows_it_and_keeps_it(cli, write):
    command = ["run", "experiment=ptmap", *DATA, "data.backbone=mine.Net"]
    run = cli(*command, "data.backbone.width=5").run
    assert "your own mine.Net" in run.caveats[0]
    before = labels(cli, "--run", run.id, "--yes")
    write("helper.py", HELPER + ".sin()")
    assert cli(*command, "data.backbone.width=5").run != run
    assert cli("classify", "novel", "new", "-o", "a.csv", "--run", run.id).refused("mine.Net", "--yes")
    assert labels(cli, "--run", run.id, "--yes") == before != labels(cli, "--backbone", "mine.scaled")
    assert cli(*command[:-1], "data.backbone=mien.Net").refused("no mien.py")


def test_a_file_that_an_argument_names_counts_by_its_content(cli):
    command = ["run", "experiment=ptmap", *DATA, "data.backbone=mine.scaled", "data.backbone.file=named.npy"]
    run = cli(*command).run
    np.save("named.npy", np.full(1, 2, np.float32))
    assert cli(*command).run != run
    assert cli("classify", "novel", "new", "-o", "a.csv", "--run", run.id, "--yes").refused("no longer gives")


def test_a_trained_network_is_used_again_as_it_was(cli, write):
    train = ["run", "experiment=ptmap/backbone", *DATA, "trainer.max_steps=3", "model.network=mine.Net"]
    trained = cli(*train, "model.network.width=5", "model.optimizer=torch.optim.AdamW", "name=net").run
    write("helper.py", "def finish(x):\n    raise AssertionError")
    use = ["run", "experiment=ptmap", "model=ptmap/paper", *DATA, "data.backbone=net"]
    assert cli(*use).refused("mine.Net", "--yes")
    used = cli(*use, "--yes").run
    assert used.result["metrics"]["test/ece"] == pytest.approx(trained.result["metrics"]["test/ece"], abs=1e-4)
    assert labels(cli, "--backbone", "net", "--yes") != labels(cli, "--run", used.id, "--yes")
    assert cli(*train, "model.width=4").refused("model.network.width")


def test_a_ready_backbone_keeps_its_helper_while_a_saved_classifier_runs(cli, write):
    write("mine.py", MINE + "def dot(support, labels, queries):\n    return queries @ support.T")
    command = [
        "run",
        "experiment=ptmap",
        "model=ptmap/own",
        "model.classifier=mine.dot",
        *DATA,
        "data.backbone=mine.Net",
    ]
    first = cli(*command).run
    write("helper.py", HELPER + " ** 4")
    tested = cli("evaluate", first.id, "--yes").run
    cli("clean", "--delete")
    errors = [run.result["metrics"]["test/ece"] for run in (first, tested, cli(*command).run)]
    assert errors[0] != errors[1] == errors[2]
