"""The command line's verbs and options, as Typer knows them."""

import inspect
import re

from docstrings import prose, table
from typer import Context
from typer.main import get_command

from illposed.cli import app

INTRODUCTION = """\
`illposed VERB --help` prints the same for one verb. RUN stands for a run's folder, its name, or the start of its id.
`illposed run` is a Hydra app, so it also takes Hydra's options, such as `-m`, `--cfg job` and `--config-dir`:
see [Configuration](../config.md)."""


def blocks():
    verbs = {name: verb for name, verb in get_command(app).commands.items() if not verb.hidden}
    summaries = [(f"[`{name}`](#illposed-{name})", _help(verb).partition("\n\n")[0]) for name, verb in verbs.items()]
    yield from ("# Commands", INTRODUCTION, table(("verb", "what it does"), summaries))
    for name, verb in verbs.items():
        parameters = [each for each in verb.params if not each.hidden]
        usage = [_form(each) for each in parameters if each.required or each.param_type_name == "argument"]
        if len(usage) < len(parameters):
            usage.append("[OPTIONS]")
        yield from (f"## `illposed {name}`", f"```text\n{' '.join(['illposed', name, *usage])}\n```", _help(verb))
        meanings = {f"`{_form(each, all_names=True)}`": _meaning(each, Context(verb)) for each in parameters}
        if rows := [(form, meaning) for form, meaning in meanings.items() if meaning]:
            yield table(("argument", "meaning"), rows)


def _help(verb):
    return prose(inspect.cleandoc(verb.help or ""))


def _form(parameter, all_names=False):
    """How it is typed, as in `RUN...` or `--port PORT`."""
    placeholder = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        if parameter.nargs == -1 and not placeholder.endswith("..."):
            placeholder += "..."
        return placeholder if parameter.required else f"[{placeholder}]"
    names = ", ".join(parameter.opts) if all_names else min(parameter.opts, key=len)
    return names if parameter.is_flag else f"{names} {placeholder}"


def _meaning(parameter, context):
    sentences = [prose(parameter.help or "")]
    if choices := re.search(r"\w+(\|\w+)+", (parameter.get_help_record(context) or [""])[0]):
        sentences.append(f"One of `{choices[0].replace('|', '`, `')}`.")
    if parameter.default not in (None, False) and not parameter.required:
        sentences.append(f"The default is `{parameter.default}`.")
    return " ".join(sentences).strip()
