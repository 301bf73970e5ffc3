"""experiment=lightning: a LightningModule and a data module that know nothing of illposed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import illposed
from illposed.lab.plain.config import direction_of
from illposed.lab.training import callbacks, interrupts

SOURCE = """
import PACKAGE as pl, torch
from pathlib import Path
from torch.utils.data import DataLoader, TensorDataset, random_split

class Lines(pl.LightningDataModule):
    def __init__(self, noise=0.1, path="slope.txt"):
        super().__init__()
        self.noise, self.slope = noise, float(open(path).read()) if Path(path).exists() else 2.0
    def setup(self, stage):
        x = torch.linspace(-1, 1, 96)[:, None]
        self.parts = random_split(TensorDataset(x, self.slope * x + self.noise * torch.randn(96, 1)), [32, 32, 32])
        with open("held_out.txt", "a") as file:
            print(self.parts[2].indices, file=file)
    def train_dataloader(self): return DataLoader(self.parts[0], 8, shuffle=True)
    def val_dataloader(self): return DataLoader(self.parts[1], 16)
    def test_dataloader(self): return DataLoader(self.parts[2], 16)

class Fit(pl.LightningModule):
    def __init__(self, width=4, lr=0.05):
        super().__init__()
        self.save_hyperparameters()
        self.net = torch.nn.Sequential(torch.nn.Linear(1, width), torch.nn.Dropout(0.1), torch.nn.Linear(width, 1))
    def forward(self, x): return self.net(x)
    def error(self, batch): return (self(batch[0]) - batch[1]).square().mean()
    def training_step(self, batch, _):
        self.log("batch_mse", loss := self.error(batch))
        return loss
    def validation_step(self, batch, _): self.log("val_mse", self.error(batch))
    def test_step(self, batch, _): self.log_dict({"test_loss": 2 * self.error(batch), "test_mse": self.error(batch)})
    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.hparams.lr)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.7)]

class Untested(Fit):
    test_step = pl.LightningModule.test_step

class Plateau(Fit):
    def validation_step(self, batch, _): self.log("val_mse", self.error(batch), on_step=True, on_epoch=True)
    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.hparams.lr)
        halving = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.99)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": halving, "monitor": "val_mse"}}

class Diverging(Fit):
    def validation_step(self, batch, _): self.log("val_mse", float("nan") if self.current_epoch else 1.0)

class Downloaded(Lines):
    def __init__(self, root): super().__init__(); self.root = Path(root)
    def prepare_data(self):
        if not self.root.exists(): self.root.mkdir(); (self.root / "file").touch()

class Seeded(Lines):
    def __init__(self, seed): super().__init__()

class Alone(Fit):
    def setup(self, stage): self.lines = Lines(); self.lines.setup(stage)
    def train_dataloader(self): return self.lines.train_dataloader()
    def val_dataloader(self): return self.lines.val_dataloader()
    def test_dataloader(self): return self.lines.test_dataloader()

class Late(Fit):
    def __init__(self, cfg):
        super().__init__(lr=cfg.lr)
        self.net, self.shift, self.scale = None, 0.0, 1.0
    def setup(self, stage): self.net = self.net or torch.nn.Linear(1, 1)
    def forward(self, x): return self.scale * self.net(x) + self.shift
    def on_train_end(self):
        self.shift, self._scale = 0.5, torch.tensor(2.0)
        self.logger.experiment.add_histogram("weights", self.net.weight)
    def on_test_start(self): self.scale = getattr(self, "_scale", 1.0)
    def on_save_checkpoint(self, checkpoint): checkpoint["scale"] = getattr(self, "_scale", None)
    def on_load_checkpoint(self, checkpoint): self._scale = checkpoint["scale"]

class Faulty(Fit):
    def training_step(self, batch, _): return open("absent.txt")
"""
PLAIN = ["experiment=lightning", "model._target_=mine.Fit", "data._target_=mine.Lines", "trainer.max_epochs=4"]
QUIET = [*PLAIN, "tracking=none"]


@pytest.fixture(autouse=True)
def mine(own_file):
    own_file("mine.py", SOURCE.replace("PACKAGE", "pytorch_lightning"))


@pytest.mark.parametrize("package", ["pytorch_lightning", "lightning"])
def test_what_it_logs_are_its_curves_and_metrics_everywhere(cli, own_file, mlflow_client, mlflow_runs, package):
    own_file("mine.py", SOURCE.replace("PACKAGE", package))
    run = cli("run", *PLAIN, "logger=csv", "callbacks=[learning_rate_monitor,early_stopping]").run
    curves, metrics = illposed.find(run.id).curves, run.result["metrics"]
    assert (run.result["headline"], run.result["steps"]) == ("test_mse", 16)
    assert metrics["test_loss"] == pytest.approx(2 * metrics["test_mse"])
    assert (curves.val_mse.count(), curves.batch_mse.count()) == (4, 16)
    assert sorted(set(curves["lr-Adam"].dropna())) == pytest.approx([0.035, 0.05])
    logged = pd.read_csv(run.folder / "logs" / "csv" / "metrics.csv")
    assert logged.val_mse.dropna().tolist() == pytest.approx(curves.val_mse.dropna().tolist())
    (mirrored,) = mlflow_runs()
    assert mirrored.data.metrics["test_mse"] == metrics["test_mse"]
    assert len(mlflow_client().get_metric_history(mirrored.info.run_id, "val_mse")) == 4


def test_intervals_come_from_the_seeds(cli):
    finished = cli("run", "-m", *QUIET, "model.lr=0.001,0.05", "seed=0,1,2", "name=rates")
    slow, fast = (group.test_mse.to_numpy() for _, group in illposed.runs("rates").groupby("model.lr"))
    low, high = stats.ttest_ind(fast, slow, equal_var=False).confidence_interval()
    (line,) = (line for line in finished.out.splitlines() if line.startswith("model.lr=0.05") and " -" in line)
    assert [float(word) for word in line.split()[5:8:2]] == pytest.approx(
        [(low + high) / 2, (high - low) / 2], rel=0.06
    )
    assert "seeds alone" in finished.out
    assert "val_mse, lower is better" in cli("compare", "rates", "--metric", "val_mse").out
    assert len(set(Path("held_out.txt").read_text(encoding="utf-8").splitlines())) == 1  # for every seed and stage


def test_it_is_tuned_and_tabulated(cli, own_file, outputs):
    rows = [
        {"label": "Slow", "overrides": ["model.lr=0.0001"]},
        {"label": "Tuned", "overrides": ["model.lr=interval(0.03,0.1)", "search.trials=2"]},
    ]
    columns = [{"label": "Calm"}, {"label": "Noisy", "evaluate": ["data.noise=1.0"]}]
    table = {"title": "Lines", "overrides": QUIET, "seeds": [0, 1], "rows": rows, "columns": columns}
    own_file("conf/table/lines.yaml", json.dumps(table))
    folder = cli("table", "lines", "--config-dir", "conf", "tracking=none").folder
    means = pd.read_csv(folder / "table.csv").set_index(["row", "column"])["mean"]
    assert means["Tuned", "Calm"] < 0.3 < means["Tuned", "Noisy"] < means["Slow", "Noisy"]
    assert {tuple(file.name for file in run.folder.glob("source/*")) for run in outputs.runs()} == {("mine.py",)}
    assert "2 seeds alone" in (folder / "table.tex").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "keys",
    [
        ["trainer.enable_checkpointing=true"],
        ["model._target_=mine.Plateau"],
        ["trainer.max_epochs=null", "trainer.max_steps=14"],
    ],
)
def test_an_interrupted_run_ends_as_an_uninterrupted_one(cli, outputs, monkeypatch, keys):
    whole = cli("run", *QUIET, *keys).run
    expected, losses = whole.result["metrics"], [point.get("batch_mse") for point in whole.curves()]
    assert "step" not in whole.watched
    (whole.folder / "result.json").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(callbacks, "CHECKPOINT_SECONDS", 0)
        patch.setattr(callbacks, "MOST_TIME_ON_CHECKPOINTS", 1e9)
        patch.setattr(interrupts, "is_requested", lambda: whole.curves()[-1:] and whole.curves()[-1]["step"] == 10)
        assert cli("run", *QUIET, *keys).code == 130
    again = cli("run", *QUIET, *keys).run
    assert again.result["resumed_from_step"] == 8
    assert (again.result["metrics"], [point.get("batch_mse") for point in again.curves()]) == (expected, losses)


def test_a_module_with_its_own_loaders_holds_out_the_same_items_under_every_seed(cli):
    cli("run", "-m", *QUIET, "model._target_=mine.Alone", "data._target_=null", "seed=0,1", "name=alone")
    assert illposed.runs("alone").test_mse.nunique() == 2
    assert len(set(Path("held_out.txt").read_text(encoding="utf-8").splitlines())) == 1


def test_data_that_download_themselves_are_the_same_for_every_cell(cli):
    finished = cli("run", "-m", *QUIET, "data._target_=mine.Downloaded", "data.root=downloads", "seed=0,1")
    assert (finished.code, "one seed" in finished.out) == (0, False)


def test_a_trial_whose_last_validation_diverged_fails(cli):
    search = ["model._target_=mine.Diverging", "model.lr=interval(0.01,0.1)", "search.trials=1"]
    assert "val_mse is not a finite number" in cli("run", *QUIET, *search).err


def test_a_file_among_its_arguments_joins_the_id(cli):
    ids = []
    for slope in ("1", "3", "1"):
        Path("slope.txt").write_text(slope, encoding="utf-8")
        ids.append(cli("run", *QUIET).run.id)
    assert ids[0] == ids[2] != ids[1]


def test_it_predicts_with_the_class_that_was_trained(own_file):
    run = illposed.run(*QUIET, "trainer.max_epochs=8")
    own_file("mine.py", "Fit = None")
    with pytest.raises(ValueError, match=r"mine\.Fit"):
        illposed.load(run)
    assert illposed.load(run, yes=True).predict(np.array([[0.5]])) == pytest.approx(np.ones((1, 1)), abs=0.2)


def test_late_layers_and_fitted_state_are_saved_with_the_weights():
    run = illposed.run(*QUIET, "model._target_=mine.Late", "model.cfg.lr=0.1")
    assert illposed.evaluate(run, yes=True).metrics["test_mse"] == run.metrics["test_mse"]
    assert illposed.load(run, yes=True).module.shift == 0.5
    assert list(run.folder.glob("logs/tensorboard/events.*"))
    assert (
        "Overlap"
        in illposed.evaluate(illposed.run(*QUIET), "data._target_=mine.Seeded", "data.seed=1", yes=True).notes[0]
    )


def test_mistakes_are_named_and_faults_keep_their_tracebacks(cli):
    assert cli("run", *QUIET, "model.widht=3").refused("Did you mean width?")
    assert cli("run", *QUIET, "model._target_=mine.Fitt").refused("Did you mean Fit?")
    assert cli("run", *QUIET, "model._target_=mine.Lines").refused("LightningModule")
    assert "come from validation" in cli("run", *QUIET, "model._target_=mine.Untested").run.caveats[0]
    with pytest.raises(FileNotFoundError):
        cli("run", *QUIET, "model._target_=mine.Faulty")


def test_a_metrics_direction_is_read_from_whole_words():
    names = ["val/loss", "test_acc", "MulticlassAccuracy", "top5_error", "accelerator", "terror"]
    assert list(map(direction_of, names)) == ["lower", "higher", "higher", "lower", None, None]


@pytest.mark.slow
def test_it_trains_on_two_processes(cli):
    result = cli("run", *QUIET, "trainer.devices=2", "trainer.max_epochs=12").run.result
    assert (result["steps"], result["metrics"]["test_mse"] < 0.5) == (24, True)
    assert cli("run", "-m", *QUIET, "trainer.devices=2", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2").code == 0
