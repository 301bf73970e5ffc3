# Pahlevan et al. 2020, as in the authors' code.
_target_: illposed.mdn.config.EnsembleConfig
steps: 10000
embedded_steps: null
members: 10
layers: 5
width: 100
activation: relu         # or tanh
components: 5
covariance: full         # or diagonal
covariance_floor: 1.0e-3
estimate: top_component  # or the median or the mean of the pooled mixture
calibrate: false         # widen the intervals until they hold on rows outside the bags
kernel_weight: 0.0       # the most that a Gaussian process may count for
bagging: 0.75
batch_size: 128
learning_rate: 1.0e-3
schedule: constant       # or cosine
l2: 1.0e-3
l2_rows: null            # past this many training rows, the penalty falls as 1 / rows
waves: 0                 # random Fourier features
frequency: 1.0
# These act on reflectance alone.
logarithms: false
shape: false             # add every band ratio, curvatures and the normalised spectrum
ratios: []               # add these: two wavelengths for a ratio, three for a line height
noise: 0.0               # relative, on each band in training
disturbed: 0.0           # the share of training spectra that get a satellite's errors
# Your own parts, each an import path or a node with a _target_.
network: null    # replaces layers, width and activation
optimizer: null
scheduler: null  # replaces schedule
lightning_module: null  # a subclass of illposed.mdn.module.MDN
