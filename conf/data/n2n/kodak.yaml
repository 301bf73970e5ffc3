# Trains on BSD300's 200 training images, and tests on Kodak.
defaults:
  - /data/n2n/bundled@_here_
  - _self_

_target_: illposed.n2n.config.KodakConfig
