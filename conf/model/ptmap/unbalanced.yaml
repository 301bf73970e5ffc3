# PT+MAP with soft class counts, centred on the whole task.
defaults:
  - /model/ptmap/paper@_here_
  - _self_

centring: task
sinkhorn_iterations: 20
balance: 0.5
