import pytest

from illposed.core.fitting import fit, recipe
from illposed.water.config import Reflectance, SimulatedConfig


@pytest.fixture(scope="session")
def simulated():
    """Small data by their targets and their number of folds."""
    return lambda *targets, folds=1: SimulatedConfig(
        rows=120, targets=list(targets or ["Chla"]), folds=folds, recogniser=Reflectance()
    ).build()


@pytest.fixture
def train(simulated):
    """Fits a tiny version of a recipe. `trainer` goes to Lightning."""

    def call(name="mdn/paper", data=None, trainer=None, seed=0, **keys):
        tiny = {"members": 2, "layers": 2, "width": 16, "steps": 12, "batch_size": 32, "learning_rate": 0.01}
        return fit(recipe(name, **tiny | keys), data or simulated(), seed, **trainer or {})

    return call
