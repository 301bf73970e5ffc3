"""Monte Carlo renders: two of a scene, from different seeds, are a noisy pair."""
