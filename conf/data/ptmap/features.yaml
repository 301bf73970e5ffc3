defaults:
  - /data/ptmap/digits@_here_
  - _self_

_target_: illposed.ptmap.config.FeaturesConfig
path: ???
val_path: null
base_path: null  # labelled items of other classes, from the same backbone
