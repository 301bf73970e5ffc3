"""The rows of a table that are no samples: units under the header, and the totals that a spreadsheet puts below."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.core.tables import Table, spelling

SUMMARY = re.compile(
    r"(grand |overall |sub.?)?(totals?|sum|mean|average|avg|median)|s\.?d|std|st(d|andard)?\.? ?dev(iation)?|variance"
    r"|min(imum)?|max(imum)?|count"
)
MOST_SUMMED = 100_000  # rows; no one totals more by hand


def is_summary(cells: list[str]) -> bool:
    """By the first cell that is filled."""
    return bool(SUMMARY.fullmatch(next(filter(None, map(spelling, cells)), "").rstrip(":. ")))


def trimmings(table: Table) -> dict[int, str]:
    """The number of each such row, and its first cell."""
    cells = table.cells[(table.cells != "").any(axis=1)]

    def has_number(place: int) -> bool:
        return any(re.fullmatch(r"[-+0-9.,eE ]*[0-9]", cell.strip()) for cell in cells.iloc[place])

    def label(place: int) -> str:
        return next(filter(None, map(str.strip, cells.iloc[place])), "")

    start, end = int(len(cells) > 1 and not has_number(0) and has_number(1)), len(cells)
    while end > start + 1 and is_summary(list(cells.iloc[end - 1])):
        end -= 1
    labels = [label(place) for place in range(end, len(cells))]
    is_repeated = len(set(labels)) < len(labels) or cells.iloc[:end, 0].isin(labels).any()
    if is_repeated or list(map(spelling, labels)) in (["max"], ["min"]):  # then it names a class, or someone
        end = len(cells)
    end -= _ends_with_sums(replace(table, cells=cells.iloc[start:end]))
    return {cells.index[place]: label(place) for place in (*range(start), *range(end, len(cells)))}


def without_trimmings(table: Table) -> Table:
    if not (found := trimmings(table)):
        return table
    note = f"Dropped the rows of units or totals of {table.source}, which start: {listing(found.values())}"
    return replace(table, cells=table.cells.drop(index=list(found)).reset_index(drop=True), notes=(note,))


def _ends_with_sums(table: Table) -> bool:
    """Whatever the row is called, and in whatever language."""
    are_sums = []
    for name in table.names if 3 < len(table.cells) <= MOST_SUMMED else ():
        with suppress(UserError):  # an ambiguous column is refused only if it is used
            values = table.numbers(name)
            above = values[:-1][~np.isnan(values[:-1])]
            if not np.isnan(values[-1]) and np.count_nonzero(above) > 2:
                are_sums.append(np.isclose(values[-1], above.sum(), rtol=2e-3, atol=0))
        if len(are_sums) > 2 * sum(are_sums) + 4:
            return False
    return bool(sum(are_sums) >= max(2, len(are_sums) / 2))
