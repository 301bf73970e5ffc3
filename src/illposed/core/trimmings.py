"""The rows of a table that are no samples: units under the header, and the totals that a spreadsheet puts below.

A name alone never makes a row a total, since a station may be called SD or Max. Its numbers must be those of the rows
above it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.core.tables import Table, spelling

STATISTICS: dict[str, list[Callable[[np.ndarray], float]]] = {
    r"(grand |overall |sub.?)?(totals?|sum)": [np.sum, np.mean],  # a pivot table calls its last row a total either way
    r"(grand |overall )?(mean|average|avg)": [np.mean],
    r"median": [np.median],
    r"s\.?d|std|st(d|andard)?\.? ?dev(iation)?": [np.std, lambda values: values.std(ddof=1)],
    r"variance": [np.var, lambda values: values.var(ddof=1)],
    r"min(imum)?": [np.min],
    r"max(imum)?": [np.max],
    r"count": [len],
}
MOST_SUMMED = 100_000  # rows; no one totals more by hand
MOST_COMPARED = 40  # columns


def is_summary(cells: list[str]) -> bool:
    """Whether it is named like one."""
    return bool(_statistics(cells))


def _label(cells: list[str]) -> str:
    return next(filter(None, map(str.strip, cells)), "")


def _statistics(cells: list[str]) -> list[Callable[[np.ndarray], float]]:
    label = spelling(_label(cells)).rstrip(":. ")
    return next((functions for pattern, functions in STATISTICS.items() if re.fullmatch(pattern, label)), [])


def trimmings(table: Table) -> dict[int, str]:
    """The number of each such row, and its first cell."""
    is_filled = np.zeros(len(table.cells), bool)
    for _, column in table.cells.items():
        if (is_filled := is_filled | (column != "").to_numpy(bool)).all():
            break
    filled = np.flatnonzero(is_filled)

    def row(place: int) -> list[str]:
        return [column.iloc[filled[place]] for _, column in table.cells.items()]

    def has_number(place: int) -> bool:
        return any(re.fullmatch(r"[-+0-9.,eE ]*[0-9]", cell.strip()) for cell in row(place))

    start, end = int(len(filled) > 1 and not has_number(0) and has_number(1)), len(filled)
    while end > start + 1 and is_summary(row(end - 1)):
        end -= 1
    # The first rows with such names may be samples still.
    for first in range(end, len(filled)):
        totals = [each for each in range(first, len(filled)) if _agrees(table, filled[start:first], filled[each])]
        if first in totals:
            break
    else:
        are_many = 3 < len(filled) - start <= MOST_SUMMED
        totals = [len(filled) - 1] if are_many and _agrees(table, filled[start:-1], filled[-1], unnamed=True) else []
    return {int(filled[place]): _label(row(place)) for place in (*range(start), *totals)}


def without_trimmings(table: Table) -> Table:
    table = with_doubt(table)
    if not (found := trimmings(table)):
        return table
    note = f"Dropped the rows of units or totals of {table.source}, which start: {listing(found.values())}"
    return replace(table, cells=table.cells.drop(index=list(found)).reset_index(drop=True)).with_notes(note)


def with_doubt(table: Table) -> Table:
    """With a note, if the last row is named like a total and is taken for a sample."""
    last = [column.iloc[-1] for _, column in table.cells.items()] if len(table.cells) else []
    if is_summary(last) and len(table.cells) - 1 not in trimmings(table):
        return table.with_notes(f"Kept the last row, {_label(last)!r}, whose numbers do not sum up the rows above")
    return table


def _agrees(table: Table, samples: np.ndarray, row: int, unnamed: bool = False) -> bool:
    """Whether most of the row's numbers are the statistic that it names. Sums are known in any language."""
    functions = [np.sum] if unnamed else _statistics([column.iloc[row] for _, column in table.cells.items()])
    agreements = []
    for name in table.names[:: -(-len(table.names) // MOST_COMPARED)]:
        with suppress(UserError):  # an ambiguous column is refused only if it is used
            values = table.numbers(name)
            above = values[samples][~np.isnan(values[samples])]
            if not np.isnan(values[row]) and (np.count_nonzero(above) > 2 if unnamed else len(above) > 1):
                decimals = re.search(r"[.,]([0-9]+)$", table.text(name).iloc[row])
                rounding = 0.0 if unnamed or not decimals else 0.51 * 10.0 ** -len(decimals[1])
                found = [function(above) for function in functions]
                agreements.append(np.isclose(values[row], found, rtol=2e-3, atol=rounding).any())
    return bool(sum(agreements) >= max(2 if unnamed else 1, 0.6 * len(agreements)))
