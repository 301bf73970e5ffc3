"""Reading and writing tables as people save them."""

import csv
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from illposed.core import seabass
from illposed.core.errors import UserError
from illposed.core.files import replacing
from illposed.core.limits import TABLE_BYTES, check_size
from illposed.core.tables import NUMBER, Table, spelling

SEPARATORS = ",;\t|"
WORKBOOKS = {".xlsx", ".xlsm"}
ROWS_INSPECTED, ROWS_AT_ONCE = 60, 10_000
SUMMARY_WORDS = {"total", "totals", "sum", "mean", "average", "median", "sd"}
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
    cells = cells if every_row else _without_trimmings(cells)
    unused = [not name and not cells.iloc[:, place].str.strip().str.len().any() for place, name in enumerate(cells)]
    return Table(cells.loc[:, ~np.array(unused)], str(path), separator)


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

    def fitted(row: Row) -> Row:
        if _is_filled(row[width:]):
            raise UserError(
                f"A row of {path} has {len(row)} cells under {width} column names: {separator.join(row)[:80]}\n"
                f"Put quotes around cells that hold {separator!r}."
            )
        return (row + [""] * width)[:width]

    parts: list[pd.DataFrame] = []
    while not parts or len(parts[-1]):
        chunk = [row if len(row) == width else fitted(row) for row in itertools.islice(body, ROWS_AT_ONCE)]
        parts.append(pd.DataFrame(chunk, columns=[name.strip() for name in header], dtype="string[pyarrow]"))
    return pd.concat(parts, ignore_index=True)


def _is_filled(row: Row) -> bool:
    return bool("".join(row).strip())


def _without_trimmings(cells: pd.DataFrame) -> pd.DataFrame:
    """Less a row of units under the header, and the totals that a spreadsheet puts at the foot."""

    def has_number(place: int) -> bool:
        return any(re.fullmatch(r"[-+0-9.,eE ]*[0-9]", cell.strip()) for cell in cells.iloc[place])

    start, end = int(len(cells) > 1 and not has_number(0) and has_number(1)), len(cells)
    while end > start + 1 and spelling(cells.iat[end - 1, 0]).rstrip(":") in SUMMARY_WORDS:
        end -= 1
    is_foot = cells.iloc[end:, 0].is_unique  # a class called "sum" would come more than once
    return cells.iloc[start : end if is_foot else None].reset_index(drop=True)


@contextmanager
def _workbook_rows(path: Path) -> Iterator[tuple[Iterable[Row], str]]:
    sheet = pd.read_excel(path, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
    yield sheet.fillna("").to_numpy().tolist(), ","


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
    """Write the table's cells and the added columns, with the separator and decimal mark that the table came with."""
    with replacing(path) as draft:
        if path.suffix.lower() in WORKBOOKS:
            _write_workbook(table, added, draft)
            return
        frame = pd.concat([table.cells, added], axis=1).rename(columns=as_text)
        for place, kind in enumerate(frame.dtypes):
            if not pd.api.types.is_numeric_dtype(kind):
                cells = frame.iloc[:, place].astype("string[pyarrow]")
                frame.isetitem(place, cells.map(as_text) if cells.str.contains("[=@+-]").any() else cells)
        separator = "\t" if path.suffix.lower() == ".tsv" else table.separator
        frame.to_csv(draft, sep=separator, decimal=table.decimal or ".", index=False, float_format="%.12g")


def _write_workbook(table: Table, added: pd.DataFrame, path: Path) -> None:
    def typed(cell: str) -> str | float:
        is_plain_number = re.fullmatch(NUMBER, cell) and not re.match(r"0[0-9]|\+|[0-9]{16}|[0-9]+[eE][0-9]", cell)
        return float(cell) if is_plain_number else cell

    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.concat([table.cells.astype(object).map(typed), added], axis=1).to_excel(writer, index=False)
        for cell in itertools.chain.from_iterable(writer.book.active.iter_rows()):
            if cell.data_type == "f":
                cell.data_type = "s"
