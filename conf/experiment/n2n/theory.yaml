# @package _global_
defaults:
  - override /model: n2n/estimates
  - override /data: n2n/theory
