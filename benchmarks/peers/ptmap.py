"""PT+MAP an episode at a time: easyfsl's, or the recipe written plain_ptmap."""

import json
import sys
import time

import numpy as np
import torch
from torch.nn.functional import normalize, one_hot

WAYS = 5


def plain_ptmap(support, labels, queries):
    """The paper's recipe. Returns each query's share of each class."""
    support, queries = (normalize((part + 1e-6).sqrt()) for part in (support, queries))
    support, queries = (normalize(part - part.mean(0)) for part in (support, queries))
    known, items = one_hot(labels).float(), torch.cat([support, queries])
    centres = known.T @ support / known.sum(0)[:, None]
    for _ in range(20):
        shares = torch.cat([known, sinkhorn(queries, centres)])
        centres = centres.lerp(shares.T @ items / shares.sum(0)[:, None], 0.2)
    return sinkhorn(queries, centres)


def sinkhorn(queries, centres):
    """The transport plan from queries to class centres, by Sinkhorn's iterations."""
    plan = torch.exp(-10 * torch.cdist(queries, centres) ** 2)
    for _ in range(1000):
        plan = plan / plan.sum(1, keepdim=True)
        plan = plan / plan.sum(0) * len(queries) / WAYS
        if (plan.sum(1) - 1).abs().max() < 1e-3:
            break
    return plan


def with_easyfsl():
    from easyfsl.methods import PTMAP

    model = PTMAP(fine_tuning_steps=20, feature_normalization=2)

    def classify(support, labels, queries):
        model.process_support_set(support, labels)
        return model(queries)

    return classify


def main(way, file):
    features, rows, answers = (torch.from_numpy(np.load(file)[name]) for name in ("features", "rows", "answers"))
    classify, started = with_easyfsl() if way == "easyfsl" else plain_ptmap, time.perf_counter()
    found = [classify(features[each[:WAYS]], torch.arange(WAYS), features[each[WAYS:]]).argmax(1) for each in rows]
    accuracy = 100 * (torch.stack(found) == answers).float().mean().item()
    print(json.dumps({"compute": time.perf_counter() - started, "score": accuracy}))


main(*sys.argv[1:])
