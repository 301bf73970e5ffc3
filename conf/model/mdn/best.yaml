# Small networks on a spectrum's shape, trained through satellite-like errors, beside a Gaussian process; calibrated.
defaults:
  - /model/mdn/paper@_here_
  - _self_

steps: 1500
layers: 2
covariance: diagonal
estimate: median
calibrate: true
kernel_weight: 0.35
bagging: 0.8
learning_rate: 5.0e-3
schedule: cosine
l2_rows: 1000
waves: 32
frequency: 0.6
logarithms: true
shape: true
noise: 0.005
disturbed: 0.25
