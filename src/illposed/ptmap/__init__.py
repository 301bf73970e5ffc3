"""PT+MAP (Hu, Gripon and Pateux 2021): transductive few-shot classification."""
