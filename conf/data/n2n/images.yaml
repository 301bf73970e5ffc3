defaults:
  - /data/n2n/bundled@_here_
  - _self_

_target_: illposed.n2n.config.ImagesConfig
path: ???
test_path: null  # else some images of path are held out
stream: null     # true reads training images from disk as they are needed; null does so past 1 GB of pixels
