"""Reading a table as people save it. `table_sources` gives a file's rows, and `table_layout` finds the table."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.core.long_tables import widened
from illposed.core.table_layout import cells_of
from illposed.core.table_sources import Sheet, parquet_table, sheets_of
from illposed.core.tables import Table
from illposed.core.trimmings import with_doubt, without_trimmings

Fit = Callable[[Table], Any]  # how well a table suits its reader: the greater, the better


def read_table(path: Path, every_row: bool = False, fit: Fit | None = None) -> Table:
    """Reads delimited text, SeaBASS, a workbook or Parquet, less titles, blank lines and repeated headers.

    Rows of empty cells, of units and of totals are dropped too, unless the result has to line up with `every_row`.
    `fit` chooses among a workbook's visible sheets, and between a long table as it is and with a row for each sample.
    The first of equals is taken.
    """
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give a table's file.")
    tables = map(with_doubt if every_row else without_trimmings, _tables(path, every_row))
    if fit is None:
        return next(tables)
    forms = [form for table in tables for form in _forms(table)]
    return max(forms, key=fit) if len(forms) > 1 else forms[0]


def _tables(path: Path, every_row: bool) -> Iterator[Table]:
    if path.suffix.lower() in (".parquet", ".pq"):
        yield parquet_table(path)
        return
    sheets = sheets_of(path)
    refusals: list[str] = []
    for sheet in sheets:
        if sheet.is_visible:
            try:
                yield _table(sheet, sheets, path, every_row, refusals)
            except UserError as error:
                refusals.append(str(error))
    if len(refusals) == sum(sheet.is_visible for sheet in sheets):
        raise UserError("\n".join(refusals[:3]) or f"{path} has no visible sheet.")


def _table(sheet: Sheet, sheets: list[Sheet], path: Path, every_row: bool, refusals: list[str]) -> Table:
    notes = list(sheet.notes)
    if others := [f"{each.name!r}{'' if each.is_visible else ' (hidden)'}" for each in sheets if each is not sheet]:
        notes += [f"Read sheet {sheet.name!r} of {path}, and not {listing(others)}", *refusals]
    source = f"sheet {sheet.name!r} of {path}" if others else str(path)
    cells = cells_of(sheet.rows(), every_row, source, sheet.separator, notes)
    unused = [not name and not cells.iloc[:, place].str.strip().str.len().any() for place, name in enumerate(cells)]
    return Table(cells.loc[:, ~np.array(unused)], source, sheet.separator, sheet.encoding, tuple(notes))


def _forms(table: Table) -> list[Table]:
    try:
        wide = widened(table)
    except UserError as error:  # it may be meant as it is. If not, whoever refuses it shows this note
        return [table.with_notes(f"{error}. It was read as it is")]
    return [wide, table] if wide else [table]
