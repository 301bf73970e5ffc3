"""The classifiers that PT+MAP is compared with, its ablations, and the user's own."""
