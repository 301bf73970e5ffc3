# Slices to undersample.
_target_: illposed.n2n.config.MriConfig
path: null  # else the named set ixi
test_path: null
targets: noisy
seed: 0
