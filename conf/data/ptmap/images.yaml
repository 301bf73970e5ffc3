defaults:
  - /data/ptmap/features@_here_
  - _self_

_target_: illposed.ptmap.config.ImagesConfig
backbone: resnet18.a1_in1k  # a timm name
image_size: null            # by default, the backbone's own
