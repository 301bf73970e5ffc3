# Bishop's inverted sine.
_target_: illposed.mdn.config.SineConfig
rows: 1250
targets: [t]
signed: [t]
folds: 1
test_fraction: 0.2
val_fraction: 0.0
seed: 0
