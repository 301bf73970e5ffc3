defaults:
  - /data/n2n/bundled@_here_
  - _self_

_target_: illposed.n2n.config.ImagesConfig
path: ???
test_path: null  # else some images of path are held out
