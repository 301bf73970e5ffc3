# n2n/best, sized for minutes on a GPU. No GPU has run it, so its settings are untuned.
defaults:
  - /model/n2n/best@_here_
  - _self_

steps: 30000
embedded_steps: 5
widths: [64, 128, 256]
blocks: [2, 2, 2, 2, 2]
crop: 96
batch_size: 32
learning_rate: 1.0e-3
views: 4
