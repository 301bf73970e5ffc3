# @package _global_
# Chlorophyll-a from HICO's bands of 501 to 713 nm, on simulated spectra.
defaults:
  - override /model: mdn/paper
  - override /data: mdn/simulated

data:
  sensor: hico
  targets: [Chla]
  features: [Rrs_5*, Rrs_6*, Rrs_7*]
  test_fraction: 0.5
  val_fraction: 0.0
