"""The folders of runs and sweeps, and the ids that name them."""
