"""The paper's ensemble for one target in plain PyTorch: member by member, or as a torch.func ensemble."""

import itertools
import json
import sys
import time

import numpy as np
import torch
from torch import nn
from torch.func import functional_call, stack_module_state, vmap

MEMBERS, COMPONENTS, BATCH, L2, FLOOR = 10, 5, 128, 1e-3, 1e-3


def network(inputs):
    layers = [nn.Linear(*sizes) for sizes in itertools.pairwise([inputs, *[100] * 5, 3 * COMPONENTS])]
    for layer in layers:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])


def loss(head, y):
    logits, means, roots = head.chunk(3, dim=-1)
    variances = roots**2 + FLOOR
    densities = logits.log_softmax(-1) - ((y - means) ** 2 / variances + variances.log()) / 2
    return -densities.logsumexp(-1).mean(-1).sum()


def train(parameters, forward, x, y, steps):
    """x and y are (members, rows, ...)."""
    optimiser = torch.optim.Adam(parameters, 1e-3, weight_decay=2 * L2)
    for _ in range(steps):
        rows = torch.randint(x.shape[1], (BATCH,))
        optimiser.zero_grad()
        loss(forward(x[:, rows]), y[:, rows]).backward()
        optimiser.step()


def main(way, file, steps):
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    x, y, test, truth = (torch.from_numpy(np.load(file)[name]).float() for name in ("x", "y", "test", "truth"))
    bags = torch.stack([torch.randperm(len(x))[: len(x) * 3 // 4] for _ in range(MEMBERS)])
    x, y = x[bags], y[bags].log()
    lower, median, upper = x.quantile(torch.tensor([0.25, 0.5, 0.75]), dim=1, keepdim=True)
    low, high = y.aminmax(dim=1, keepdim=True)
    x, test, y = (x - median) / (upper - lower), (test - median) / (upper - lower), 2 * (y - low) / (high - low) - 1
    members, started = [network(x.shape[2]) for _ in range(MEMBERS)], time.perf_counter()
    if way == "func":
        weights, _ = stack_module_state(members)
        together = vmap(lambda own, batch: functional_call(members[0], own, batch))
        train(weights.values(), lambda batch: together(weights, batch), x, y, int(steps))
        heads = together(weights, test)
    else:
        for place, member in enumerate(members):
            train(member.parameters(), member, x[place, None], y[place, None], int(steps))
        heads = torch.stack([member(rows) for member, rows in zip(members, test, strict=True)])
    seconds = time.perf_counter() - started
    logits, means, _ = heads.detach().chunk(3, dim=-1)
    estimates = (means.take_along_dim(logits.argmax(-1, keepdim=True), -1) + 1) / 2 * (high - low) + low
    error = (estimates.quantile(0.5, dim=0) - truth.log()).abs().median()
    print(json.dumps({"compute": seconds, "score": 100 * error.expm1().item()}))


main(*sys.argv[1:])
