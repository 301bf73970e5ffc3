"""The command line. Each verb imports what it needs, so that help and mistakes are quick."""

import logging
import os
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from illposed.core.errors import UserError
from illposed.lab.interrupts import Interrupted

app = typer.Typer(
    help="Experiments with MDN ensembles, PT+MAP and Noise2Noise. Start with: illposed run experiment=mdn",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
RUN_HELP = "A run's folder, its name, or the start of its id."
State = StrEnum("State", ["running", "interrupted", "failed", "finished"])


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context) -> None:
    """Train and test a config, or sweep with -m. Takes Hydra's overrides and options."""
    from illposed.lab.app import run_app

    run_app(context.args)


@app.command()
def runs(
    filters: Annotated[list[str] | None, typer.Argument(help="KEY=VALUE, such as model.beta=0.5.")] = None,
    state: Annotated[State | None, typer.Option(help="Only runs in this state.")] = None,
    method: Annotated[str | None, typer.Option(help="Only runs of this method.")] = None,
) -> None:
    """List runs, with what differs between them and their headline metric."""
    from illposed.lab.listing import HEADER, list_runs
    from illposed.lab.outputs import Outputs
    from illposed.lab.terminal import print_table
    from illposed.lab.tracking import Mirror

    outputs = Outputs.from_environment()
    if rows := list_runs(outputs, filters or [], state, method):
        print_table(HEADER, rows)
    else:
        print(f"No runs {'match ' * bool(filters or state or method)}in {outputs.root}.")
    Mirror(outputs).correct_statuses()


@app.command()
def predict(
    run: Annotated[str, typer.Argument(help=RUN_HELP)],
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A table for mdn; an image, stack or folder for n2n.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file or folder to write.")],
) -> None:
    """Apply a run's model to your files."""
    from illposed.lab.outputs import Outputs
    from illposed.lab.predict import predict

    print(predict(Outputs.from_environment().find(run), source, output))


@app.command()
def report(
    runs: Annotated[list[str], typer.Argument(help=RUN_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")] = Path("report.html"),
) -> None:
    """Write one HTML page with the metrics and figures of some runs."""
    from illposed.lab.outputs import Outputs
    from illposed.lab.report import run_section, write_page

    write_page(output, "illposed runs", [run_section(Outputs.from_environment().find(run)) for run in runs])
    print(output)


@app.command()
def clean(
    delete: Annotated[bool, typer.Option("--delete", "--yes", help="Delete unfinished runs and caches.")] = False,
    stale: Annotated[bool, typer.Option("--stale", help="With --delete: stale runs too, and their models.")] = False,
) -> None:
    """List what failed, interrupted or stale runs and caches take up; delete it when told to."""
    from rich.filesize import decimal

    from illposed.lab import clean
    from illposed.lab.outputs import Outputs
    from illposed.lab.terminal import print_table
    from illposed.lab.tracking import Mirror

    outputs = Outputs.from_environment()
    sizes = {leftover: leftover.size for leftover in clean.leftovers(outputs)}
    if not sizes:
        print(f"There is nothing to clean in {outputs.root}.")
        return
    rows = ([each.folder.name, each.kind, decimal(size), each.reason] for each, size in sizes.items())
    print_table(("id", "kind", "size", "why"), rows)
    if not delete:
        print(
            f"{decimal(sum(sizes.values()))} in all. --delete removes all but stale runs; --delete --stale those too."
        )
        return
    mirror = Mirror(outputs)
    deleted = [each for each in sizes if (stale or each.kind != "stale") and clean.delete(each, outputs, mirror)]
    print(f"Deleted {len(deleted)} of {len(sizes)}, and freed {decimal(sum(sizes[each] for each in deleted))}.")


def main() -> None:
    os.environ["ILLPOSED_COMMAND"] = shlex.join(["illposed", *sys.argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("illposed")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(prog_name="illposed")
    except (UserError, OSError) as error:
        if os.environ.get("ILLPOSED_DEBUG"):
            raise
        sys.exit(f"error: {error}")
    except Interrupted:
        print("Stopped. Repeat the command to continue.", file=sys.stderr)
        sys.exit(130)
