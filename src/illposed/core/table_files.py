"""Reading and writing tables as people save them."""

import codecs
import csv
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from illposed.core import seabass
from illposed.core.errors import UserError
from illposed.core.files import replacing
from illposed.core.limits import TABLE_BYTES, check_size
from illposed.core.tables import NUMBER, Table
from illposed.core.trimmings import is_summary, without_trimmings

SEPARATORS = ",;\t|"
WORKBOOKS = {".xlsx", ".xlsm"}
ROWS_INSPECTED, ROWS_AT_ONCE = 60, 10_000
MOST_DAMAGED = 2
Row = list[str]


def read_table(path: Path, every_row: bool = False) -> Table:
    """Read delimited UTF-8 text, SeaBASS or a workbook's first sheet, less titles, blank lines and repeated headers.

    Rows of empty cells, of units and of totals are dropped too, unless the result has to line up with the file.
    """
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give a CSV or .xlsx file.")
    try:
        check_size(path, TABLE_BYTES)
        with (_workbook_rows if path.suffix.lower() in WORKBOOKS else _text_rows)(path) as (rows, separator):
            cells = _cells(rows, every_row, path, separator)
    except (UnicodeDecodeError, csv.Error, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not a table in UTF-8 text or .xlsx ({error}). Save it as 'CSV UTF-8'.") from error
    unused = [not name and not cells.iloc[:, place].str.strip().str.len().any() for place, name in enumerate(cells)]
    table = Table(cells.loc[:, ~np.array(unused)], str(path), separator, "utf-8-sig" if _has_mark(path) else "utf-8")
    return table if every_row else without_trimmings(table)


def _has_mark(path: Path) -> bool:
    """Excel saves UTF-8 with a byte-order mark, and garbles the accents of a file that comes back without one."""
    with path.open("rb") as file:
        return file.read(3) == codecs.BOM_UTF8


def _cells(rows: Iterable[Row], every_row: bool, path: Path, separator: str) -> pd.DataFrame:
    """A few rows at a time: as Python's strings, a table would take twelve times its size."""
    rows, ahead = itertools.tee(rows)
    filled = list(itertools.islice(filter(_is_filled, ahead), ROWS_INSPECTED))
    del ahead  # or it would hold on to every row
    if len(filled) < 2:
        raise UserError(f"{path} has no rows of data. A table needs a row of column names, then a row for each sample.")
    width = len(header := filled[_header_position(filled)])
    below = (row for row in itertools.dropwhile(header.__ne__, rows) if row != header)
    body = (row for row in below if _is_filled(row) or (every_row and len(row) >= width))
    named, short = max(place for place, name in enumerate(header, 1) if name.strip()), list[Row]()

    def fitted(row: Row) -> Row:
        if _is_filled(row[width:]):
            raise UserError(
                f"A row of {path} has {len(row)} cells under {width} column names: {separator.join(row)[:80]}\n"
                f"Put quotes around cells that hold {separator!r}."
            )
        if max(1, named / 2) < len(row) < named and len(short) <= MOST_DAMAGED:
            short.append(row)
        return (row + [""] * width)[:width]

    parts: list[pd.DataFrame] = []
    while not parts or len(parts[-1]):
        chunk = [row if len(row) == width else fitted(row) for row in itertools.islice(body, ROWS_AT_ONCE)]
        parts.append(pd.DataFrame(chunk, columns=[name.strip() for name in header], dtype="string[pyarrow]"))
    # More than a few short rows are the habit of a program that leaves off empty cells at the end.
    if len(short) <= MOST_DAMAGED and (row := next((each for each in short if not is_summary(each)), None)):
        raise UserError(
            f"A row of {path} has {len(row)} cells under {named} column names: {separator.join(row)[:80]}\n"
            f"Add a {separator!r} where each cell is missing, so that the others fall in their columns."
        )
    return pd.concat(parts, ignore_index=True)


def _is_filled(row: Row) -> bool:
    return bool("".join(row).strip())


@contextmanager
def _workbook_rows(path: Path) -> Iterator[tuple[Iterable[Row], str]]:
    import openpyxl

    with path.open("rb") as file:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets[0]
        sheet.reset_dimensions()  # which some programs state wrongly
        backwards = (map(_as_shown, reversed(row)) for row in sheet.iter_rows())
        rows = [list(itertools.dropwhile("".__eq__, row))[::-1] for row in backwards]  # less cells with only a style
    width = max(map(len, rows), default=0)
    yield (row + [""] * (width - len(row)) for row in rows), ","


def _as_shown(cell: Any) -> str:
    """Whole numbers keep the zeros of a format such as 000, and a date gets no midnight."""
    value = int(cell.value) if isinstance(cell.value, float) and cell.value.is_integer() else cell.value
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value).removesuffix(" 00:00:00" if isinstance(value, datetime) else "")


@contextmanager
def _text_rows(path: Path) -> Iterator[tuple[Iterable[Row], str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = itertools.dropwhile(lambda line: line.startswith("!") or not line.strip(), file)
        head = list(itertools.islice(lines, ROWS_INSPECTED))
        if any(map(seabass.is_opening, head)):
            yield seabass.rows(itertools.chain(head, lines), path), ","
        else:
            separator = max(SEPARATORS, key=lambda candidate: _regularity(head, candidate))
            yield csv.reader(itertools.chain(head, lines), delimiter=separator, skipinitialspace=True), separator


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines split into one number of cells, and that number. Decimal commas fail on the header."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1 and _is_filled(row))
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _header_position(rows: list[Row]) -> int:
    """The first row that is about as full as the fullest: titles and notes above it fill a cell or two."""
    filled = [[place for place, cell in enumerate(row) if cell.strip()] for row in rows]
    ends = Counter(places[-1] for places in filled)
    usual_end, fullest = max(ends, key=lambda end: (ends[end], end)), max(map(len, filled))
    enough = min(fullest, max(2, 0.6 * fullest))
    return next((place for place, own in enumerate(filled) if len(own) >= enough and own[-1] >= usual_end), 0)


def as_text(cell: str) -> str:
    """The cell, with an apostrophe in front where a spreadsheet would run it as a formula."""
    risky = re.match(r"\s*(?:[=@].|[+-].*[^\s0-9.,eE+-])", cell, flags=re.DOTALL)
    return f"'{cell}" if risky else cell


def write_table(table: Table, added: pd.DataFrame, path: Path) -> None:
    """Write the table's cells and the added columns, with the separator and the marks that the table came with."""
    with replacing(path) as draft:
        if path.suffix.lower() in WORKBOOKS:
            _write_workbook(table, added, draft)
            return
        frame = pd.concat([table.cells, added], axis=1).rename(columns=as_text)
        for place, kind in enumerate(frame.dtypes):
            if not pd.api.types.is_numeric_dtype(kind):
                cells = frame.iloc[:, place].astype("string[pyarrow]")
                frame.isetitem(
                    place, cells.map(as_text, na_action="ignore") if cells.str.contains("[=@+-]").any() else cells
                )
        separator = "\t" if path.suffix.lower() == ".tsv" else table.separator
        style = {"sep": separator, "decimal": table.decimal or ".", "encoding": table.encoding}
        frame.to_csv(draft, **style, index=False, float_format="%.12g")


def _write_workbook(table: Table, added: pd.DataFrame, path: Path) -> None:
    def typed(cell: str) -> str | float:
        is_plain_number = re.fullmatch(NUMBER, cell) and not re.match(r"0[0-9]|\+|[0-9]{16}|[0-9]+[eE][0-9]", cell)
        return float(cell) if is_plain_number else cell

    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.concat([table.cells.astype(object).map(typed), added], axis=1).to_excel(writer, index=False)
        for cell in itertools.chain.from_iterable(writer.book.active.iter_rows()):
            if cell.data_type == "f":
                cell.data_type = "s"
