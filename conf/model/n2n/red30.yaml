# The network of the paper's Gaussian columns. It is about ten times slower than the U-Net.
defaults:
  - /model/n2n/paper@_here_
  - _self_

network: red30
embedded_steps: 1
