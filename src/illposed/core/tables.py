"""Tables as people save them. Every cell is read as text, so that what passes through comes back unchanged."""

import csv
import itertools
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from illposed.core import seabass
from illposed.core.errors import UserError, suggestion
from illposed.core.files import replacing
from illposed.core.limits import TABLE_BYTES, check_size

SEPARATORS = ",;\t|"
WORKBOOKS = {".xlsx", ".xlsm"}
ROWS_INSPECTED = 60
MISSING_WORDS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "."]
FILL_VALUES = [-999.0, -9999.0]

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
# With `.` as the decimal mark. A number that matches this alone, such as 1,250, reads either way.
GROUPED = r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?"
IDENTIFIER = re.compile(r"(?i:(?:^|[^a-z])(?:id|uuid)$|^id[^a-z]|^unnamed\b|^#?$)|[a-z]I[dD]$")
IDENTIFIER_IF_WHOLE = re.compile(r"(?i)(?:^|[^a-z])fold$|^(?:row|index|no\.?)$")
TYPESET = {0x2212: "-"} | {0xFEE0 + ord(plain): plain for plain in "0123456789+-.,"}  # minus; full-width forms
SUMMARY_WORDS = {"total", "totals", "sum", "mean", "average", "median", "sd"}
SWAP_MARKS = str.maketrans(",.", ".,")


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame
    source: str = "the table"
    separator: str = ","

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str:
        """The column's own spelling. Letter case and spacing count only where they tell two columns apart."""
        matches = [own for own in self.names if own == name] or [own for own in self.names if _key(own) == _key(name)]
        if not matches:
            raise UserError(f"{self.source} has no column {name!r}. {suggestion(name, self.names)}")
        if len(matches) > 1:
            raise UserError(f"{self.source} has {len(matches)} columns called {name!r}. Rename all but one.")
        return matches[0]

    def renamed(self, names: dict[str, str]) -> "Table":
        return replace(self, cells=self.cells.rename(columns=names))

    def with_numbers(self, columns: Mapping[str, np.ndarray]) -> "Table":
        """With these columns added, or in place of those of their names."""
        added = from_frame(pd.DataFrame(columns)).cells.set_index(self.cells.index)
        return replace(self, cells=pd.concat([self.cells.drop(columns=list(columns), errors="ignore"), added], axis=1))

    def text(self, name: str) -> pd.Series:
        return self.cells[self.find(name)].str.strip()

    def categories(self, name: str) -> np.ndarray:
        """The column as names of classes or groups, whatever their case, spacing, composition or full stop."""
        return self.text(name).map(lambda cell: _key(cell).removesuffix(".")).to_numpy(str)

    def is_missing(self, name: str) -> np.ndarray:
        return self.text(name).str.lower().isin(MISSING_WORDS).to_numpy() | np.isin(self._parse(name), FILL_VALUES)

    def numbers(self, name: str) -> np.ndarray:
        """The column as floats: NaN where a cell is empty, a fill value or not a number."""
        values = self._parse(name)
        return np.where(np.isin(values, FILL_VALUES) | np.isinf(values), np.nan, values)

    def measured_names(self) -> list[str]:
        """The columns that are mostly numbers, less identifiers: known by name, leading zeros, or counting the rows."""
        measured = []
        for place, name in enumerate(self.names):
            if IDENTIFIER.search(name) or self.text(name).str.fullmatch("0[0-9]+").any():
                continue
            values = self.numbers(name)
            values = values[np.isfinite(values)]
            counts_rows = (
                place == 0 and len(values) > 5 and values.min() in (0, 1) and all(np.diff(np.sort(values)) == 1)
            )
            is_label = IDENTIFIER_IF_WHOLE.search(name) and not np.any(values % 1)
            if len(values) > 0.5 * np.sum(~self.is_missing(name)) and not counts_rows and not is_label:
                measured.append(name)
        return measured

    @cached_property
    def decimal(self) -> str:
        """The decimal mark that most cells prove; empty if none does."""
        cells = self.cells.iloc[:: max(1, self.cells.size // 20_000)]
        votes = _decimal_votes(_tidy(pd.Series(cells.to_numpy().ravel(), dtype="string[pyarrow]")))
        return max(votes, key=votes.__getitem__) if any(votes.values()) else ""

    def _parse(self, name: str) -> np.ndarray:
        text = _tidy(self.text(name))
        if text.str.contains(",", regex=False).any() or self.decimal == ",":
            if self._decimal_of(text, name) == ",":
                text = text.str.translate(SWAP_MARKS)
            text = text.mask(text.str.fullmatch(GROUPED), text.str.replace(",", "")).str.replace(",", ".")
        return text.where(text.str.fullmatch(NUMBER)).astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)

    def _decimal_of(self, text: pd.Series, name: str) -> str:
        votes = _decimal_votes(text)
        mark = max(votes, key=votes.__getitem__) if any(votes.values()) else self.decimal
        if not mark and (unclear := text[text.str.fullmatch(GROUPED)]).size:
            raise UserError(
                f"In column {name!r} of {self.source}, the comma of {unclear.iloc[0]} may mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator."
            )
        return mark


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def _tidy(text: pd.Series) -> pd.Series:
    """Plain digits and signs, and no spaces or apostrophes between thousands."""
    text = text.str.strip()
    if text.str.contains("[^ -~]").any():
        text = text.str.translate(TYPESET)
    return text.str.replace("([0-9])[ '\u00a0\u2009\u202f\u2019]([0-9]{3})", r"\1\2", regex=True)


def _decimal_votes(text: pd.Series) -> dict[str, int]:
    """How many cells are numbers under one decimal mark and not under the other."""
    marked = text[text.str.contains("[.,]")]
    point = marked.str.fullmatch(f"(?:{NUMBER}|{GROUPED})")
    comma = marked.str.translate(SWAP_MARKS).str.fullmatch(f"(?:{NUMBER}|{GROUPED})")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def from_frame(frame: pd.DataFrame) -> Table:
    return Table(frame.astype("string[pyarrow]").fillna("").rename(columns=str).reset_index(drop=True))


def read_table(path: Path, every_row: bool = False) -> Table:
    """Read delimited UTF-8 text, SeaBASS or a workbook's first sheet, less titles, blank lines and repeated headers.

    Rows of empty cells, of units and of totals are dropped too, unless the result has to line up with the file.
    """
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give a CSV or .xlsx file.")
    try:
        check_size(path, TABLE_BYTES)
        rows, separator = (_workbook_rows(path), ",") if path.suffix.lower() in WORKBOOKS else _text_rows(path)
    except (UnicodeDecodeError, csv.Error, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not a table in UTF-8 text or .xlsx ({error}). Save it as 'CSV UTF-8'.") from error
    filled = _filled(rows)
    if len(filled) < 2:
        raise UserError(f"{path} has no rows of data. A table needs a row of column names, then a row for each sample.")
    header = filled[_header_position(filled[:ROWS_INSPECTED])]
    below = (row for row in rows[rows.index(header) :] if row != header)
    body = [row for row in below if "".join(row).strip() or (every_row and len(row) >= len(header))]
    body = body if every_row else _without_trimmings(body)
    width = len(header)
    if long := next((row for row in body if "".join(row[width:]).strip()), None):
        raise UserError(
            f"A row of {path} has {len(long)} cells under {width} column names: {separator.join(long)[:80]}\n"
            f"Put quotes around cells that hold {separator!r}."
        )
    padded = [row if len(row) == width else (row + [""] * width)[:width] for row in body]
    cells = pd.DataFrame(padded, columns=[name.strip() for name in header], dtype="string[pyarrow]")
    unused = [not name and not cells.iloc[:, place].str.strip().str.len().any() for place, name in enumerate(cells)]
    return Table(cells.loc[:, ~np.array(unused)], str(path), separator)


def _filled(rows: Iterable[list[str]]) -> list[list[str]]:
    return [row for row in rows if "".join(row).strip()]


def _without_trimmings(body: list[list[str]]) -> list[list[str]]:
    """Less a row of units under the header, and the totals that a spreadsheet puts at the foot."""

    def has_number(row: list[str]) -> bool:
        return any(re.fullmatch(r"[-+0-9.,eE ]*[0-9]", cell.strip()) for cell in row)

    if len(body) > 1 and not has_number(body[0]) and has_number(body[1]):
        body = body[1:]
    end = len(body)
    while end > 1 and _key(body[end - 1][0]).rstrip(":") in SUMMARY_WORDS:
        end -= 1
    is_foot = len({row[0] for row in body[end:]}) == len(body) - end  # a class called "sum" would come more than once
    return body[:end] if is_foot else body


def _workbook_rows(path: Path) -> list[list[str]]:
    sheet = pd.read_excel(path, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
    return sheet.fillna("").to_numpy().tolist()


def _text_rows(path: Path) -> tuple[list[list[str]], str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = itertools.dropwhile(lambda line: line.startswith("!") or not line.strip(), file)
        head = list(itertools.islice(lines, ROWS_INSPECTED))
        if any(map(seabass.is_opening, head)):
            return seabass.rows(itertools.chain(head, lines), path), ","
        separator = max(SEPARATORS, key=lambda candidate: _regularity(head, candidate))
        return list(csv.reader(itertools.chain(head, lines), delimiter=separator, skipinitialspace=True)), separator


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines split into one number of cells, and that number. Decimal commas fail on the header."""
    widths = Counter(len(row) for row in _filled(csv.reader(lines, delimiter=separator)) if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _header_position(rows: list[list[str]]) -> int:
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
                frame.isetitem(place, frame.iloc[:, place].map(as_text))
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
