"""Entropic optimal transport from queries to classes (Cuturi 2013).

Logits and plans are (episodes, ways, queries). A plan gives each query a mass of 1 and each class an equal share.
"""

import math

import torch
from torch import Tensor

SAFE_SPAN = 60.0  # of logits whose exponentials, and their scalings, fit float32
TOLERANCE = 2e-4  # of a class's share
DAMPING = 0.5
MOST_NEWTON_STEPS = 2000


def sinkhorn(logits: Tensor, sweeps: int) -> Tensor:
    """Scale the queries and then the classes, `sweeps` times, from a cold start."""
    share = logits.shape[2] / logits.shape[1]
    logits = logits - logits.amax(1, keepdim=True)
    if logits.min() < -SAFE_SPAN:
        for _ in range(sweeps):
            logits = logits.log_softmax(1).log_softmax(2) + math.log(share)
        return logits.exp()
    kernel = logits.exp()
    transposed = kernel.mT.contiguous()
    by_class = torch.ones_like(transposed[:, :1])
    for _ in range(sweeps):
        by_query = (by_class @ kernel).reciprocal()
        by_class = share / (by_query @ transposed)
    return kernel * by_query * by_class.mT


def converged_plan(logits: Tensor, potentials: Tensor) -> Tensor:
    """Sinkhorn's limit, softmax(logits + potentials), whose (episodes, ways, 1) potentials are updated in place.

    Sweeps need hundreds of rounds where classes are well apart. Newton's method on the dual needs a few, and damping
    it by the size of the gradient makes it converge from any start (Doikov 2023, arXiv:2308.14742).
    """
    share = logits.shape[2] / logits.shape[1]
    plan = (logits + potentials).softmax(1)
    pending, current = torch.arange(len(logits), device=logits.device), plan
    for _ in range(MOST_NEWTON_STEPS):
        mass = current.sum(2)
        error = (share - mass).abs().amax(1)
        unsettled = (error > TOLERANCE * share).nonzero().squeeze(1)
        if not len(unsettled):
            break
        if len(unsettled) < len(pending):
            pending, current, mass, error = (
                each.index_select(0, unsettled) for each in (pending, current, mass, error)
            )
        hessian = torch.baddbmm((mass + DAMPING * error[:, None]).diag_embed(), current, current.mT, alpha=-1)
        potentials.index_add_(0, pending, torch.linalg.solve(hessian, (share - mass).unsqueeze(2)))
        current = (logits.index_select(0, pending) + potentials.index_select(0, pending)).softmax(1)
        plan.index_copy_(0, pending, current)
    return plan
