# Trains on BSD300's 200 training images.
defaults:
  - /data/n2n/bundled@_here_
  - _self_

_target_: illposed.n2n.config.KodakConfig
test_set: kodak  # bsd300 or set14
