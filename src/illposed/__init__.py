"""Experiments with methods that learn where the answer is under-determined."""
