defaults:
  - /data/ptmap/features@_here_
  - _self_

_target_: illposed.ptmap.config.ImagesConfig
backbone: resnet18.a1_in1k  # a timm or Hugging Face name, a backbone run, or your own mine.Extractor
image_size: null            # by default, the backbone's own, up to 224
base_items: 60              # of each base class, for its statistics; training takes all
