# @package _global_
defaults:
  - override /model: mdn/best
  - override /data: mdn/simulated
