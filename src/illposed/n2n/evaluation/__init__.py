"""Scoring a model on test images, drawing them, and telling whether it was trained on them."""
