# Small networks on a spectrum's shape, trained through satellite-like errors, beside a Gaussian process; calibrated.
_target_: illposed.mdn.config.EnsembleConfig
steps: 1500
embedded_steps: null
members: 10
layers: 2
width: 100
activation: relu
components: 5
covariance: diagonal
covariance_floor: 1.0e-3
estimate: median
calibrate: true
kernel_weight: 0.35
bagging: 0.8
batch_size: 128
learning_rate: 5.0e-3
schedule: cosine
l2: 1.0e-3
l2_rows: 1000
waves: 32
frequency: 0.6
logarithms: true
shape: true
ratios: []
noise: 0.005
disturbed: 0.25
# Your own parts, each an import path or a node with a _target_.
network: null    # replaces layers, width and activation
optimizer: null
scheduler: null  # replaces schedule
lightning_module: null  # a subclass of illposed.mdn.module.MDN
