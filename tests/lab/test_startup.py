import subprocess
import sys

SCRIPT = """
import sys
from illposed.lab import startup
startup.hasten()
from torchmetrics.metric import Metric
import pytorch_lightning, torch, torchmetrics
print("torchmetrics.functional" not in sys.modules)
error = torchmetrics.MeanSquaredError()
print(error(torch.zeros(2), torch.tensor([1.0, 3.0])).item(), isinstance(error, pytorch_lightning.core.module.Metric))
"""


def test_torchmetrics_waits_until_a_method_asks_for_it():
    """If a new release of torchmetrics fails this, look at `_Deferred` before raising its bound."""
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == ["True", "5.0", "True"]
