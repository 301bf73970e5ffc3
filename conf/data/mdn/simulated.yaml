# Spectra from a bio-optical forward model. Its targets are Chla, TSS, aCDOM440, aph_* and bbp_*.
_target_: illposed.water.config.SimulatedConfig
sensor: msi
rows: 3000
targets: [Chla, TSS]
features: null
signed: null
folds: null
test_fraction: 0.2
val_fraction: 0.1
train_rows: null
seed: 0
recogniser:
  _target_: illposed.water.config.Reflectance
