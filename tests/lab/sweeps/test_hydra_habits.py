import json
from pathlib import Path

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage

from illposed.lab.records.sweep import Sweep

PTMAP = ["run", "experiment=ptmap", "model=ptmap/paper", "data.episodes=5", "data.val_episodes=5", "tracking=none"]
OWN = """
import json, optuna
from hydra.experimental.callback import Callback

class Note(Callback):
    def on_job_end(self, config, job_return, **more):
        with open("jobs.jsonl", "a") as file:
            value = job_return.return_value if job_return.status.name == "COMPLETED" else None
            print(json.dumps([config.model.beta, value]), file=file)

class Always(optuna.samplers.RandomSampler):
    def __init__(self, value): super().__init__(); self.value = value
    def sample_independent(self, *context): return self.value
"""


def study_of(folder):
    return optuna.load_study(study_name=None, storage=JournalStorage(JournalFileBackend(str(folder / "journal.log"))))


def test_intervals_define_a_search_that_is_tuned_once_and_repeated_for_each_seed(cli):
    space = ["model.lambda=tag(log,interval(1,30))", "model.centre_updates=int(interval(0,9))", "model.beta=0.5,1"]
    finished = cli(*PTMAP, *space, "hydra.sweeper.n_trials=3", "seed=0,1,2")
    study, best = study_of(finished.folder), Sweep(finished.folder).results()
    assert (len(study.trials), study.direction.name) == (3, "MAXIMIZE")
    assert study.trials[0].distributions == {
        "model.lambda": FloatDistribution(1, 30, log=True),
        "model.centre_updates": IntDistribution(0, 9),
        "model.beta": CategoricalDistribution([0.5, 1]),
    }
    assert [(run.config["seed"], run.config["model"]["lambda"]) for run in best] == [
        (seed, study.best_params["model.lambda"]) for seed in range(3)
    ]
    again = cli(*PTMAP, *space, "search.trials=3")
    assert (again.folder, Sweep(again.folder).results()) == (finished.folder, best[:1])
    assert cli(*PTMAP, "model.lamda=interval(1,2)").refused("Did you mean model.lambda?")
    assert cli(*PTMAP, "data.seed=int(interval(0,9))").refused("cannot be searched")


def test_any_sampler_and_pruner_can_be_named(cli, own_file, small_n2n):
    own_file("mine.py", OWN)
    sampler = ["search.sampler._target_=mine.Always", "search.sampler.value=0.625", "search.trials=1"]
    assert study_of(cli(*PTMAP, "model.beta=interval(0,1)", *sampler).folder).best_params == {"model.beta": 0.625}
    exhaustive = ["model.centre_updates=int(interval(0,1))", "search.sampler=optuna.samplers.BruteForceSampler"]
    assert len(study_of(cli(*PTMAP, *exhaustive).folder).trials) == 2
    search = [*small_n2n, "data.test_side=16", "model.learning_rate=interval(1e-4,1e-3)", "search.trials=2"]
    pruner = ["search.pruner=optuna.pruners.ThresholdPruner", "search.pruner.lower=99"]
    assert cli(*search, *pruner, "search.sampler=optuna.samplers.QMCSampler").err.count("pruned at step 1") == 3
    assert cli(*search, "search.pruner=optuna.samplers.RandomSampler").refused("BasePruner")


def test_a_helper_key_reaches_what_refers_to_it_and_leaves_the_id_alone(cli):
    helper = ["+half=0.25", "model.beta=${half}", "model.alpha=${half}", "name=${hydra:runtime.choices.model}"]
    direct = cli(*PTMAP, "model.beta=0.25", "model.alpha=0.25").run
    assert cli(*PTMAP, *helper).run == direct
    assert Sweep(cli(*PTMAP, "-m", *helper[1:], "+half=0.25,0.5").folder).results()[0] == direct
    assert direct.name == "ptmap/paper"
    assert cli(*PTMAP, "+sead=1").refused("Did you mean seed?")
    assert cli(*PTMAP, "model.beta=${half}").refused("model.beta", "half")


@pytest.mark.parametrize("launcher", ["basic", pytest.param("joblib", marks=pytest.mark.slow)])
def test_job_callbacks_fire_once_for_each_cell(cli, own_file, launcher):
    own_file("mine.py", OWN)
    command = [*PTMAP, "+hydra.callbacks.note._target_=mine.Note"]
    alone = cli(*command, "model.beta=0.25").run
    sweep = Sweep(cli(*command, "-m", "model.beta=0.25,1", f"hydra/launcher={launcher}").folder)
    jobs = [json.loads(line) for line in Path("jobs.jsonl").read_text(encoding="utf-8").splitlines()]
    assert jobs == [[0.25, alone.headline], [0.25, alone.headline], [1, sweep.results()[1].headline]]


def test_code_is_found_beside_the_config_folder(cli, own_file):
    own_file("project/scoring.py", "def right(truth, found): return 100 * (truth == found).mean()")
    own_file(
        "project/conf/experiment/mine.yaml", "# @package _global_\ndefaults: [ptmap]\nmetrics: {right: scoring.right}"
    )
    metrics = cli(*PTMAP, "experiment=mine", "--config-dir", "project/conf").run.result["metrics"]
    assert metrics["test/right"] == pytest.approx(metrics["test/accuracy"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.centring=maybe", "model.centring cannot be 'maybe': it should be a boolean or 'task' or 'base'."),
        ("trainer.devices=[a]", "trainer.devices"),
        ("model.dropout=1", "There is no key model.dropout. Choose from: model.beta,"),
        ("data.shot=1", "Did you mean data.shots?"),
        ("model=ptmap/forest", "There is no model called ptmap/forest. Choose from:"),
    ],
)
def test_a_message_shows_no_insides_and_offers_no_stranger(cli, override, message):
    finished = cli(*PTMAP, override)
    assert finished.refused(message)
    assert not any(word in finished.err for word in ("constrained", "function-", "literal[", "Input should"))
