# The authors' MRI recipe: 300 epochs of 5,000 slices.
defaults:
  - /model/n2n/paper@_here_
  - _self_

steps: 93750
batch_size: 16
learning_rate: 1.0e-3
warmup: 0.0333
rampdown: 0.1
ramp: gaussian
