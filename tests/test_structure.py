"""The rules of the package's layout that import-linter cannot express. CONTRIBUTING.md lists them all."""

import subprocess
import sys
from pathlib import Path

import griffe

import illposed

PACKAGE = Path(illposed.__file__).parent
MOST_FILES = 15  # "about a dozen"
SCHEMAS = [f"illposed.{name}.config" for name in ("mdn", "water", "ptmap", "n2n")]


def classes_in(module):
    for member in module.members.values():
        if not member.is_alias and member.is_class:
            yield member
        elif not member.is_alias and member.is_module:
            yield from classes_in(member)


def imported_by(*modules):
    """The top-level packages that a new process has loaded once it has imported these."""
    code = f"import sys, {', '.join(modules)}; print(*{{name.partition('.')[0] for name in sys.modules}})"
    return set(subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").split())


def test_schemas_records_and_the_command_line_load_no_pytorch():
    lab = ["illposed.cli", "illposed.lab.config.job", "illposed.lab.records.identity", "illposed.lab.records.run"]
    assert not imported_by(*SCHEMAS, *lab) & {"torch", "pytorch_lightning"}


def test_the_package_alone_loads_no_large_library():
    assert not imported_by("illposed") & {"torch", "numpy", "pandas", "hydra", "pydantic", "mlflow", "optuna"}


def test_a_folder_has_about_a_dozen_modules_at_most():
    counts = {file.parent: len(list(file.parent.glob("*.py"))) - 1 for file in PACKAGE.rglob("__init__.py")}
    assert {str(folder): count for folder, count in counts.items() if count > MOST_FILES} == {}


def test_every_field_of_a_schema_has_a_description():
    """It is the docstring below the field, here or in an ancestor. The config reference is made from them."""
    package = griffe.load("illposed", search_paths=[PACKAGE.parent])
    lineages = [[each, *each.mro()] for each in classes_in(package)]
    schemas = [lineage for lineage in lineages if "illposed.core.protocol.Schema" in [each.path for each in lineage]]
    assert len(schemas) > 30
    undescribed = [
        f"{lineage[0].path}.{name}"
        for lineage in schemas
        for name, field in lineage[0].attributes.items()
        if name in lineage[0].members and "instance-attribute" in field.labels and not name.startswith("_")
        if field.annotation and not any(name in each.members and each.members[name].docstring for each in lineage)
    ]
    assert not undescribed, "\n".join(undescribed)
