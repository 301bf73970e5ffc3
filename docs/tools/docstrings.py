"""What the reference pages share: docstrings as griffe reads them from the source, and Markdown."""

import functools
import re
from pathlib import Path

import griffe

import illposed


@functools.cache
def _package():
    return griffe.load("illposed", search_paths=[Path(illposed.__file__).parents[1]])


def definition(thing):
    """griffe's view of one of illposed's classes or functions."""
    return _package()[f"{thing.__module__}.{thing.__qualname__}".removeprefix("illposed.")]


def docstring(member):
    """As Markdown. An indented block stays as it is, and so shows as code."""
    return prose(member.docstring.value) if member.docstring else ""


def prose(text):
    """Keeps Markdown from reading Rrs_<nm> as an HTML tag, or _target_ as emphasis. Code and maths stay as they are."""
    pieces = re.split(r"(`[^`]*`|\$[^$]*\$|^    .*$)", text, flags=re.MULTILINE)
    pieces[::2] = [piece.replace("<", "&lt;").replace("_target_", "`_target_`") for piece in pieces[::2]]
    return "".join(pieces)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |" for row in lines
    )
