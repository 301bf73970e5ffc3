"""Tables on standard output, and progress on standard error."""

import logging
from collections.abc import Iterable, Sequence

from illposed.lab.sections import Bold, Section


def log_to_stderr() -> None:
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
        console.width = 10_000  # a line for each row, so that it can be searched
    console.print(table)
