# @package _global_
defaults:
  - override /model: deblur/filter
  - override /data: deblur/signals
