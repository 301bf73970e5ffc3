# @package _global_
defaults:
  - override /model: mdn/xgboost

search:
  trials: 30
  objectives: [minimize headline]
  pruner: none  # a low learning rate starts slowly, and may end best
  space:
    model:
      depth: {low: 2, high: 12}
      learning_rate: {low: 0.01, high: 0.3, log: true}
      subsample: {low: 0.3, high: 1.0}
