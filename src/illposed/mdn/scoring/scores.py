"""The item scores of a table's rows: for each target, the columns from which its metrics are reduced."""

import numpy as np

from illposed.core.learner import Scores
from illposed.mdn.data.columns import Target
from illposed.mdn.data.rows import Rows
from illposed.mdn.regressor import Estimates


def scores_of(rows: Rows, found: Estimates, targets: list[Target]) -> Scores:
    each = {"truth": rows.y, "estimate": found.estimate}
    if found.density and found.lower is not None and found.upper is not None:
        covered = np.where(np.isnan(rows.y), np.nan, (found.lower <= rows.y) & (rows.y <= found.upper))
        each |= {"lower": found.lower, "upper": found.upper, "covered": covered}
        each |= {"nll": -found.density.log_pdf(rows.y), "level": found.density.cdf(rows.y)}
    scores: Scores = {"item": rows.item} | ({} if rows.group is None else {"group": rows.group})
    for place, target in enumerate(targets):
        own = {name: values[:, place] for name, values in each.items()}
        if target.logarithmic:  # a failure counts as infinitely wrong
            own["log_ratio"] = np.nan_to_num(np.log(own["estimate"]), nan=-np.inf) - np.log(own["truth"])
        else:
            own["error"] = own["estimate"] - own["truth"]
        scores |= {f"{target.name}/{name}": values for name, values in own.items()}
    return scores
