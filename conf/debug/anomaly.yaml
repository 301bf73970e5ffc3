# @package _global_
# Stops at the operation that first gives NaN in the backward pass.
trainer:
  detect_anomaly: true
