defaults:
  - /model/ptmap/resnet12@_here_
  - _self_

architecture: resnet18
