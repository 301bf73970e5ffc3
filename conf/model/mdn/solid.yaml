# SOLID (Balasubramanian et al. 2020), with the paper's MDN trained on our own forward model.
defaults:
  - /model/mdn/paper@_here_
  - _self_

_target_: illposed.water.config.SolidConfig
spectra: 30000
