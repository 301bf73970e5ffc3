"""Lightning's own features, from the command line, on the built-in methods."""

import pandas as pd
import pytest

import illposed
from illposed.lab.training import interrupts

WATCH = """
import pytorch_lightning as pl

class Watch(pl.Callback):
    def __init__(self, scale=1): self.scale = scale
    def on_validation_epoch_end(self, trainer, module): module.log("val/steps", float(self.scale * trainer.global_step))
    def on_train_batch_end(self, trainer, module, *batch): module.log("clip", float(trainer.gradient_clip_val))
    def on_test_epoch_end(self, trainer, module): module.log("test/mine", 7.0)
"""


@pytest.fixture(params=["n2n", "mdn"])
def small(request, small_n2n, small_mdn):
    if request.param == "n2n":
        return [*small_n2n, "data.test_side=16", "trainer.max_steps=20"]
    return [*small_mdn, "tracking=none", "data.val_fraction=0.2", "trainer.max_steps=20"]


def test_early_stopping_knows_which_way_the_headline_is_better(cli, small):
    early = [*small, "callbacks=early_stopping"]
    assert cli(*early, "callbacks.early_stopping.patience=6").run.result["steps"] == 20
    stopped = cli(*early, "callbacks.early_stopping.min_delta=1e6").run
    assert (stopped.result["steps"], stopped.result["notes"][-1]) == (8, "Stopped early, at step 8")
    assert cli(*early, "callbacks.early_stopping.monitor=val/nothing").refused("no val/nothing", stopped.watched)


def test_logs_reach_the_record_and_the_loggers(cli, small, own_file):
    own_file("mine.py", WATCH)
    extras = ["callbacks=learning_rate_monitor", "++callbacks.mine._target_=mine.Watch", "callbacks.mine.scale=2"]
    run = cli(*small, *extras, "logger=[csv,tensorboard]", "++trainer.gradient_clip_val=0.5").run
    curves, logged = illposed.find(run.id).curves, pd.read_csv(run.folder / "logs" / "csv" / "metrics.csv")
    assert curves["val/steps"].dropna().tolist() == list(range(4, 41, 4))
    assert set(curves["clip"].dropna()) == {0.5}
    rates = curves.filter(like="lr-").iloc[:, 0].dropna()
    assert rates.iloc[-1] < 0.3 * rates.max()
    assert run.result["metrics"]["test/mine"] == 7
    for key in ("train/loss", run.watched, "val/steps"):
        assert logged[key].dropna().tolist() == pytest.approx(curves[key].dropna().tolist())
    assert logged[run.result["headline"]].dropna().tolist() == [run.headline]
    assert any(run.watched.encode() in file.read_bytes() for file in run.folder.glob("logs/tensorboard/events.*"))


def test_debugging_runs_are_marked(cli, small):
    quick = cli(*small, "debug=fast_dev_run").run
    assert (quick.result["steps"], quick.caveats[-1].kind) == (1, "debugging")
    assert "debugging run" in cli("evaluate", quick.id).err
    profiled = cli(*small, "debug=profiler")
    assert "run_training_batch" in profiled.err
    assert "training_step" in (profiled.folder / "logs" / "fit-profile.txt").read_text(encoding="utf-8")


def test_overfitting_repeats_one_batch(cli, small):
    def losses(*more):
        run = cli(*small, "model.learning_rate=1e-12", *more).run
        return illposed.find(run.id).curves["train/loss"].dropna()

    assert losses("debug=overfit").std() < 1e-3 * losses().std()


def test_a_finished_run_is_given_to_a_new_logger(cli, small_n2n):
    first, again = cli(*small_n2n).run, cli(*small_n2n, "logger=csv")
    assert (again.run, "already finished" in again.out) == (first, True)
    assert pd.read_csv(first.folder / "logs" / "csv" / "metrics.csv")["test/psnr"].max() == pytest.approx(
        first.headline
    )


def test_arguments_that_cannot_hold_are_refused_with_no_record(cli, small_n2n, outputs):
    assert cli(*small_n2n, "++trainer.gradient_clip=1").refused("Did you mean trainer.gradient_clip_val?")
    assert cli(*small_n2n, "++trainer.max_epochs=2").refused("no epochs", "limit_train_batches")
    assert cli(*small_n2n, "trainer.gradient_clip_algorithm=odd").refused("Lightning refuses", "odd")
    assert cli(*small_n2n, "callbacks.mine=collections.Counter").refused("no Callback")
    assert not outputs.runs()
    epochs = ["trainer.max_steps=null", "trainer.max_epochs=2", "trainer.limit_train_batches=3"]
    assert cli(*small_n2n, *epochs).run.result["steps"] == 6


def test_a_run_that_is_stopped_just_before_a_validation_ends_the_same(cli, small, monkeypatch):
    plateau = ["model.scheduler=torch.optim.lr_scheduler.ReduceLROnPlateau", "model.scheduler.patience=0"]
    command = [*small, *plateau, "model.scheduler.threshold=0.9"]
    whole = cli(*command, "callbacks=learning_rate_monitor").run
    expected, rates = whole.result["metrics"], illposed.find(whole.id).curves.filter(like="lr-").iloc[:, 0].dropna()
    assert rates.iloc[-1] < 1e-3 * rates.iloc[0]
    (whole.folder / "result.json").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(interrupts, "is_requested", lambda: whole.curves()[-1:] and whole.curves()[-1]["step"] >= 4)
        assert cli(*command, "callbacks=learning_rate_monitor").code == 130
    assert cli(*command, "callbacks=learning_rate_monitor").run.result["metrics"] == expected
