# scikit-image's photographs. The other sources of photographs take their noise keys from here.
_target_: illposed.n2n.config.BundledConfig
noise: gaussian      # brown, poisson, bernoulli, text or impulse
targets: noisy       # or clean
train_levels: null   # [low, high]: sigma of 255, lambda, or a share of the pixels; by default the paper's
test_level: null
test_side: null      # to test on the middle of each image alone
target_noise: null   # to corrupt the targets in another way
target_levels: null
bandwidth: 1.0       # of brown noise, in pixels
seed: 0
