# Tests on 14 of Omniglot's evaluation alphabets, and validates on the other six. A character has 20 drawings.
defaults:
  - /data/ptmap/digits@_here_
  - _self_

_target_: illposed.ptmap.config.OmniglotConfig
backbone: resnet18.a1_in1k
image_size: 128
