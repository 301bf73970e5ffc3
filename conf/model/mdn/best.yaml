# Small networks on a spectrum's shape, trained through satellite-like errors, beside a Gaussian process; calibrated.
defaults:
  - /model/mdn/paper@_here_
  - _self_

steps: 2000
layers: 3
width: 64
components: 3
covariance: diagonal
estimate: median
calibrate: true
kernel_weight: 0.5
bagging: 0.9
learning_rate: 5.0e-3
schedule: cosine
waves: 32
logarithms: true
shape: true
noise: 0.01
disturbed: 0.25
