# @package _global_
# Bishop 1994: one layer of 20 tanh units and five Gaussians, on an inverted sine.
defaults:
  - override /model: mdn/paper
  - override /data: mdn/sine

model:
  steps: 5000
  members: 1
  layers: 1
  width: 20
  activation: tanh
  learning_rate: 0.02
  schedule: cosine
  l2: 0.0
