import re
import shutil
from pathlib import Path

import pytest
import yaml

from illposed.lab.config import validate
from illposed.lab.sweeps.space import SearchConfig, read_space
from illposed.lab.tables.spec import TableSpec

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def run_python(page):
    exec("\n".join(blocks(page, "python")), names := {"__name__": __name__})
    return names


@pytest.mark.usefixtures("outputs")
def test_the_python_examples_run(lakes):
    shutil.copy(lakes, "new.csv")
    assert run_python("mdn.md")["estimates"].Chla_estimate.gt(0).sum() == 150
    few_shot = run_python("ptmap.md")
    assert few_shot["labels"].tolist() == ["dog", "cat"]
    assert few_shot["losses"][-1] < 0.2 * few_shot["losses"][0]


def test_the_yaml_examples_are_valid():
    search, table = map(yaml.safe_load, blocks("sweeps.md", "yaml"))
    assert len(read_space(validate(SearchConfig, search, "search").space)) == 3
    assert validate(TableSpec, table, "table").rows[1].search == "ptmap/beta"
