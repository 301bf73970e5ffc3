"""Labelled features and images, and the episodes that are drawn from them."""
