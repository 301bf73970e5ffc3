# @package _global_
# One batch each of training, validation and testing, to see that the code runs.
trainer:
  fast_dev_run: true
