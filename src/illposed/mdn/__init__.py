"""Mixture density network ensembles (Bishop 1994; Pahlevan et al. 2020) for regression on tables."""
