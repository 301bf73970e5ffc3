# Pahlevan et al. 2020, as in the authors' code.
_target_: illposed.mdn.config.EnsembleConfig
steps: 10000
embedded_steps: null
members: 10
layers: 5
width: 100
components: 5
covariance_floor: 1.0e-3
estimate: top_component  # or median, of the pooled mixture
calibrate: false         # widen the intervals until they hold on rows outside the bags
bagging: 0.75
batch_size: 128
learning_rate: 1.0e-3
schedule: constant       # or cosine
l2: 1.0e-3
