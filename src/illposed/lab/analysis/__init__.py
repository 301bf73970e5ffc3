"""Intervals and paired comparisons between runs."""
