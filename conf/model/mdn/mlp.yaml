# One least-squares network of the paper's size.
_target_: illposed.mdn.config.MlpConfig
steps: 5000
embedded_steps: null
members: 1
layers: 5
width: 100
bagging: 0.75
batch_size: 128
learning_rate: 1.0e-3
schedule: cosine
l2: 1.0e-4
# Your own parts, each an import path or a node with a _target_.
network: null    # replaces layers, width and activation
optimizer: null
scheduler: null  # replaces schedule
