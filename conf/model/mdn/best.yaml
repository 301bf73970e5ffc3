# The paper's ensemble on a shorter, annealed schedule, with the pooled median and calibrated intervals.
defaults:
  - /model/mdn/paper@_here_
  - _self_

steps: 4000
schedule: cosine
estimate: median
calibrate: true
