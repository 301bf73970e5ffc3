# @package _global_
defaults:
  - override /model: ptmap/paper

search:
  trials: 50
  objectives: [maximize headline]
  space:  # the first two are drawn against each other
    model:
      beta: {low: 0.0, high: 1.5}
      centre_updates: {low: 0, high: 40}
      sinkhorn_iterations: {low: 1, high: 50, log: true}
      lambda: {low: 1.0, high: 30.0, log: true}
      alpha: {low: 0.05, high: 1.0}
