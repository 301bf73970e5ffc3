# Spectra from a bio-optical forward model. Its targets are Chla, TSS and aCDOM440.
_target_: illposed.water.config.SimulatedConfig
rows: 3000
targets: [Chla, TSS]
features: null
test_fraction: 0.2
val_fraction: 0.1
seed: 0
recogniser:
  _target_: illposed.water.config.Reflectance
