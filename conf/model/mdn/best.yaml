# The paper's ensemble on a shorter, annealed schedule, estimating by the median of the pooled mixture.
defaults:
  - mdn/paper@_here_
  - _self_

steps: 4000
schedule: cosine
estimate: median
