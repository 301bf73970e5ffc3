# A budget of scenes x shots noisy images, whose noise never changes.
defaults:
  - /data/n2n/kodak@_here_
  - _self_

_target_: illposed.n2n.config.CaptureConfig
scenes: 100
shots: 20
side: 256        # of a scene
averaged: false  # true: each scene's first shot against the mean of the rest. false: any shot against any other
