"""Tables on standard output, and progress on standard error."""

import io
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from illposed.lab.reports.sections import Bold, Section


class _TolerantPipe(io.FileIO):
    """An output that discards what is written once its reader has closed, so that `| head` stops no work."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def log_to_stderr() -> None:
    """Sends illposed's log to standard error, and makes both output streams UTF-8 and safe from a closed pipe."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is getattr(sys, f"__{name}__") and stream and not stream.isatty():
            pipe = io.BufferedWriter(_TolerantPipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, stream := io.TextIOWrapper(pipe, "utf-8", line_buffering=True))
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("illposed")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)


def print_sections(sections: Iterable[Section]) -> None:
    for section in sections:
        print(f"\n{section.heading}")
        if section.rows:
            print_table(section.header, section.rows)
        print(*section.notes, sep="\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(header):
        table.add_column(Text(name), overflow="fold", no_wrap=place == 0 and name == "id")
    for row in rows:
        table.add_row(*(Text(cell, "bold" if isinstance(cell, Bold) else "") for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # no wrapping, so that grep finds whole rows
    console.print(table)
