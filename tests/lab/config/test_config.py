import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from illposed.lab.config.job import check
from illposed.lab.config.overrides import choices, protect
from illposed.mdn.config import EnsembleConfig
from illposed.n2n.config import DenoiserConfig
from illposed.ptmap.config import MapConfig


@pytest.fixture
def job(cli):
    return lambda *overrides: check(yaml.safe_load(cli("run", *overrides, "--cfg", "job").out))


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("", ["experiment=mdn"]),
        ("experiment=mnd", ["Did you mean mdn?"]),
        ("experiment=mdn model.member=3", ["Did you mean model.members?"]),
        ("experiment=mdn +model.membrs=3", ["Did you mean model.members?"]),
        ("experiment=mdn +trainer.max_step=3", ["Did you mean trainer.max_steps?"]),
        ("experiment=mdn max_steps=3", ["Did you mean trainer.max_steps?"]),
        ("experiment=mdn +sed=3", ["Did you mean seed?"]),
        ("experiment=mdn data.path=a.csv", ["data=mdn/table"]),
        ("experiment=mdn model.members=ten", ["model.members", "integer"]),
        ("experiment=mdn model.members=true", ["model.members", "integer"]),
        ("experiment=mdn model.members=0", ["greater than 0"]),
        ("experiment=mdn trainer.max_time=120", ["DD:HH:MM:SS"]),
        ("experiment=mdn model=n2n/best", ["one method"]),
        ("experiment=mdn data=mdn/table", ["data.path=", "data.targets="]),
        ("experiment=mdn data=mdn/table data.path=gone.csv data.targets=a", ["gone.csv"]),
        ("experiment=mdn model._target_=os.getcwd", ["Schema"]),
        ("experiment=ptmap model=ptmap/paper +model.lamda=3", ["Did you mean model.lambda?"]),
        ("experiment=n2n model=n2n/paper model.crop=48", ["multiple of 32"]),
    ],
)
def test_a_mistake_gets_its_remedy_and_no_record(cli, outputs, overrides, words):
    assert cli("run", *overrides.split()).refused(*words)
    assert not outputs.runs()


@pytest.mark.parametrize("arguments", ["--help", "run --help", "run experiment=n2n model.crop=big", "runs"])
def test_help_and_mistakes_do_not_wait_for_pytorch(spawn, arguments):
    imports = spawn(*arguments.split(), python=["-X", "importtime"]).finish().err
    assert "typer" in imports
    assert " torch" not in imports
    assert " mlflow" not in imports


@pytest.mark.parametrize(
    ("method", "defaults"),
    [("mdn", EnsembleConfig()), ("ptmap", MapConfig()), ("n2n", DenoiserConfig(embedded_steps=20))],
)
def test_the_librarys_defaults_are_the_paper_config(job, method, defaults):
    assert job(f"experiment={method}", f"model={method}/paper").model == defaults


def test_a_given_budget_replaces_the_default_and_only_embedded_data_get_the_short_one(job):
    def budget(*overrides):
        trainer = job("experiment=n2n", "model=n2n/paper", *overrides).trainer
        return trainer.max_steps, trainer.max_time

    assert budget() == (20, None)
    assert budget("data=n2n/images", "data.path=.") == (300_000, None)
    assert budget("trainer.max_steps=7") == (7, None)
    assert budget("trainer.max_time=00:01:00:00") == (None, "00:01:00:00")


def test_the_resolved_config_checks_to_the_same_job(job):
    original = job("experiment=mdn", "seed=3")
    assert check(yaml.safe_load(yaml.safe_dump(original.resolved()))) == original


@pytest.mark.parametrize(
    "path", ["a b/c=d (1).csv", "湖,x.csv", "~/data", r"\\server\share\a.csv", "it's.csv", "2020", "C:\\data\\"]
)
def test_paths_reach_hydra_as_typed(path):
    assert OverridesParser.create().parse_override(protect(f"data.path={path}", multirun=False)).value() == path


@pytest.mark.parametrize(("group", "choice"), [(group, each) for group in ("model", "data") for each in choices(group)])
def test_every_shipped_choice_composes_and_fits_its_schema(job, group, choice):
    method, name = choice.split("/")
    needed = ["data.path=."] * (name in ("table", "features", "images", "bursts", "renders"))
    needed += ["data.targets=[y]"] * (name == "table")
    needed += ["model.classifier=torch.cdist"] * (name == "own")
    assert job(f"experiment={method}", f"{group}={choice}", *needed).method.name == method


@pytest.mark.parametrize("choice", [each for each in choices("experiment") if each != "lightning"])
def test_every_shipped_experiment_composes(job, choice):
    assert job(f"experiment={choice}").method.name == choice.partition("/")[0]
