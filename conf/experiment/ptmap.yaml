# @package _global_
defaults:
  - override /model: ptmap/best
  - override /data: ptmap/digits
