# SOLID (Balasubramanian et al. 2020), with the paper's MDN trained on our own forward model.
_target_: illposed.water.config.SolidConfig
steps: 10000
embedded_steps: null
members: 10
layers: 5
width: 100
activation: relu
components: 5
covariance: full
covariance_floor: 1.0e-3
estimate: top_component
calibrate: false
kernel_weight: 0.0
bagging: 0.75
batch_size: 128
learning_rate: 1.0e-3
schedule: constant
l2: 1.0e-3
l2_rows: null
waves: 0
frequency: 1.0
logarithms: false
shape: false
ratios: []
noise: 0.0
disturbed: 0.0
spectra: 30000
# Your own parts, each an import path or a node with a _target_.
network: null    # replaces layers, width and activation
optimizer: null
scheduler: null  # replaces schedule
lightning_module: null  # a subclass of illposed.mdn.module.MDN
