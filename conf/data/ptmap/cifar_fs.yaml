# Tests on CIFAR-FS's 20 novel classes, and validates on its 16 validation classes.
defaults:
  - /data/ptmap/digits@_here_
  - _self_

_target_: illposed.ptmap.config.CifarFsConfig
backbone: resnet18.a1_in1k
image_size: 128
base_items: 60
