_target_: illposed.mdn.config.TableConfig
path: ???
test_path: null  # else a part of path is held out
targets: ???
features: null   # by default the reflectance columns, or else the numeric ones less identifiers
signed: null     # the targets that get no logarithm; by default, decided from their values
group: null      # a column whose groups never straddle a split
split: null      # a column that says train, val or test
test_fraction: 0.2
val_fraction: 0.1
seed: 0
recogniser:
  _target_: illposed.water.config.Reflectance
