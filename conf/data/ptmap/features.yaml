defaults:
  - /data/ptmap/digits@_here_
  - _self_

_target_: illposed.ptmap.config.FeaturesConfig
path: ???
val_path: null
