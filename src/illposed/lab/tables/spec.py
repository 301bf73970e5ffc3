"""What a table's YAML file can say."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from illposed.core.errors import listing
from illposed.core.protocol import Schema, Seed, Text
from illposed.lab.config.overrides import CONF, choices, config_folder, protect, quote, split_options
from illposed.lab.records.run import read_yaml

Seeds = Annotated[list[Seed], Field(min_length=1)]


class Overrides(Schema):
    """`quick` and `paper` are added to `overrides` under the budget of that name."""

    overrides: list[str] = Field(default_factory=list)
    quick: list[str] = Field(default_factory=list)
    paper: list[str] = Field(default_factory=list)

    def under(self, budget: str) -> list[str]:
        return [*self.overrides, *getattr(self, budget)]


class Source(Schema):
    """`differs` says how our data, backbone or recipe differ from this source's, whatever the budget."""

    citation: Text
    differs: Text | None = None


class Column(Overrides):
    label: Text
    metric: str | None = None


class Row(Overrides):
    label: Text
    search: str | None = None
    published: dict[Text, dict[Text, float]] = Field(default_factory=dict)  # by source, and then by column
    differs: Text | None = None


class TableSpec(Overrides):
    title: Text
    rows: Annotated[list[Row], Field(min_length=1)]
    columns: Annotated[list[Column], Field(min_length=1)]
    metric: str | None = None
    axis: Text | None = None  # what the rows vary: each column is then drawn as a curve
    seeds: Seeds = Field(default_factory=lambda: [0])
    budget: Literal["quick", "paper"] = "quick"
    sources: dict[Text, Source] = Field(default_factory=dict)
    given: list[str] = Field(default_factory=list)  # the overrides that followed the table's name

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        columns = [column.label for column in self.columns]
        for row in self.rows:
            named = {label for figures in row.published.values() for label in figures}
            if unknown := (set(row.published) - set(self.sources)) | (named - set(columns)):
                raise ValueError(
                    f"row {row.label} names a source or a column that the table lacks: {listing(sorted(unknown))}"
                )
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is listed twice")
        return self


def titles(arguments: list[str]) -> list[tuple[str, str]]:
    folders = filter(None, (CONF, config_folder(arguments)))
    files = {name: folder / "table" / f"{name}.yaml" for folder in folders for name in choices("table", folder)}
    return [(name, str(read_yaml(file).get("title", ""))) for name, file in files.items()]


def as_run_arguments(arguments: list[str]) -> list[str] | None:
    """None if no table is named. Rows choose their own groups, so the user's overrides wait until each is composed."""
    options, words = split_options(arguments)
    if not words:
        return None
    name, *overrides = words
    given = [each for each in overrides if not each.lstrip("+~").startswith(("hydra/", "hydra.", "table."))]
    ours = [each for each in overrides if each not in given or each.startswith("tracking")]
    listed = ",".join(quote(protect(each, multirun=False)) for each in given)
    return [*options, f"table={name}", *ours, f"table.given=[{listed}]"]
