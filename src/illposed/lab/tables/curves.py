"""A table whose rows vary one thing, drawn with a curve for each column."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from illposed.core.plotting import panels, plain
from illposed.lab.tables.entry import Entry
from illposed.lab.tables.spec import TableSpec


def curves(spec: TableSpec, entries: list[Entry]) -> Figure:
    figure, ((panel,),) = panels(1, 1, size=(6.4, 4.0))
    places = range(len(spec.rows))
    for start, column in enumerate(spec.columns):
        cells = [entry.ours for entry in entries[start :: len(spec.columns)]]
        values, widths = np.array([(each.value, each.half_width) if each else (np.nan, np.nan) for each in cells]).T
        panel.errorbar(places, values, widths, marker="o", markersize=4, capsize=2, label=plain(column.label))
    named = ", ".join(dict.fromkeys(entry.measured.label for entry in entries if entry.measured))
    panel.set_xticks(places, [plain(row.label) for row in spec.rows])
    panel.set(xlabel=plain(spec.axis or ""), ylabel=plain(named))
    panel.set_title(textwrap.fill(plain(spec.title), 70), fontsize=11)
    panel.legend(frameon=False)
    return figure
