# @package _global_
# Trains on one batch over and over. A model that can learn drives its loss down.
trainer:
  overfit_batches: 1
