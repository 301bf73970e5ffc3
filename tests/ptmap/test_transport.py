"""The transport and the power transform, against POT and against their definitions."""

import numpy as np
import ot
import pytest
import torch

from illposed.ptmap.network import PowerTransform
from illposed.ptmap.transport import Sinkhorn, converged_plan, sinkhorn


@pytest.mark.parametrize("sharpness", [1, 10, 100])
@pytest.mark.parametrize("sweeps", [1, 7])
def test_sweeps_are_sinkhorns(sharpness, sweeps):
    logits = -sharpness * 4 * torch.rand(1, 5, 20, generator=torch.manual_seed(0))
    plan = logits[0].double().exp()
    for _ in range(sweeps):
        plan = plan / plan.sum(0)
        plan = 4 * plan / plan.sum(1, keepdim=True)
    torch.testing.assert_close(sinkhorn(logits, sweeps)[0], plan.float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("sharpness", [0.1, 10, 100, 1000])
def test_the_converged_plan_has_its_marginals(sharpness):
    logits = -sharpness * (torch.rand(20, 5, 75, generator=torch.manual_seed(0)) + torch.arange(5)[:, None] / 2)
    plan = converged_plan(logits, torch.zeros(20, 5, 1))
    torch.testing.assert_close(plan.sum(1), torch.ones(20, 75))
    torch.testing.assert_close(plan.sum(2), torch.full((20, 5), 15.0), atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [3, -4, 0]),
        ({"negatives": "shift"}, [5, 0, 4]),
        ({"beta": 1}, [9, -16, 0]),
        ({"beta": 0}, np.log([25, 1e-6, 16])),
    ],
)
def test_negative_features_keep_their_order(options, expected):
    found = PowerTransform(**options)(torch.tensor([[9.0, -16, 0]]))
    np.testing.assert_allclose(found, [expected / np.linalg.norm(expected)], atol=1e-3)


@pytest.mark.parametrize("sharpness", [1, 10, 1000])
def test_unequal_counts_against_pot(sharpness):
    cost, counts = torch.rand(1, 3, 12, generator=torch.manual_seed(0)), torch.tensor([8.0, 3, 1])
    expected = ot.sinkhorn(
        counts.double(), torch.ones(12).double(), cost[0].double(), 1 / sharpness, "sinkhorn_log", 3000, warn=False
    )
    newton = converged_plan(-sharpness * cost, torch.zeros(1, 3, 1), counts[:, None])
    for plan in (Sinkhorn(sharpness, sweeps=3000)(cost, counts), newton):
        torch.testing.assert_close(plan[0], expected.float(), atol=5e-3, rtol=0)
    assert Sinkhorn(sharpness)(cost, torch.tensor([12, 0, 0]))[0, 1:].sum() < 1e-4


def test_soft_counts_against_pot():
    cost, shares, ones = torch.rand(3, 12, generator=torch.manual_seed(0)).double(), np.full(3, 4.0), np.ones(12)
    expected = ot.sinkhorn_unbalanced(shares, ones, cost.numpy(), 0.1, (0.1, np.inf), c=np.ones((3, 12)))
    np.testing.assert_allclose(Sinkhorn(10, sweeps=200, balance=0.5)(cost[None])[0], expected, atol=1e-4)


@pytest.mark.parametrize("sharpness", [2, 200])
def test_gradients_pass_through_the_transform_and_the_plan(sharpness):
    x = torch.randn(1, 6, 3, dtype=torch.float64, generator=torch.manual_seed(0)).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: Sinkhorn(sharpness, sweeps=10)(PowerTransform()(x).mT), x)
