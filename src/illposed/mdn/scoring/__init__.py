"""Scores for each row, the metrics that are reduced from them, and figures."""
