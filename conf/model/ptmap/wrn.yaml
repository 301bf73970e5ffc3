# WRN-28-10 by S2M2's recipe: 400 epochs of CIFAR-FS with the rotation loss, and 100 more with mixup too.
defaults:
  - /model/ptmap/resnet12@_here_
  - _self_

steps: 150000
architecture: wrn28
optimiser: adam
learning_rate: 1.0e-3
schedule: constant
weight_decay: 0.0
mixup_from: 0.8
least_area: 0.08
