import numpy as np
import pytest
import torch

from illposed.mdn.data.columns import Columns
from illposed.mdn.data.expansion import Expansion


def test_derived_features_against_values_worked_by_hand():
    positions, rows = {"c": 665.0, "a": 490.0, "b": 560.0}, np.array([[0.004, 7, 0.004, 0.004]] * 3)
    columns = Columns.fit(rows * [[0.5], [1], [1.5]], np.ones((3, 1)), ["c", "t", "a", "b"], {"y": True}, positions, {})
    x = torch.from_numpy(columns.encode_features(np.array([[0.002, 10.5, -0.001, 0.008]]))).T
    # In units of the median, 0.004, the spectrum is -0.25, 2, 0.5. The third ratio has no band at 705.
    ratios = Expansion(columns, ratios=[[560, 668], [490, 560, 665], [665, 705]])(x)[4:, 0]
    assert ratios.tolist() == pytest.approx([4, 2 - 0.6 * -0.25 - 0.4 * 0.5], abs=1e-5)
    a, b, c = np.arcsinh([-2.5, 20, 5])
    relative = np.array([-0.25, 2, 0.5]) / (2.75 / 3 + 0.1)
    shape = [a - b, a - c, b - c, a - 2 * b + c, *relative, relative @ [-0.5, 1, -0.5]]
    assert Expansion(columns, True, True)(x)[:, 0].tolist() == pytest.approx([c, 1, a, b, *shape], abs=1e-4)
