# @package _global_
defaults:
  - override /model: n2n/best
  - override /data: n2n/rooms
