# scikit-image's photographs. n2n/images takes its noise keys from here.
_target_: illposed.n2n.config.BundledConfig
noise: gaussian     # or poisson
targets: noisy      # or clean
train_levels: null  # [low, high]: sigma of 255, or lambda; by default 0 to 50
test_level: null    # by default sigma 25, or lambda 30
seed: 0
