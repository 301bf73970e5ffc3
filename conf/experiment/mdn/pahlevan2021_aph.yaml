# @package _global_
# Phytoplankton's absorption at HICO's 50 bands of 409 to 690 nm as one model, on simulated spectra.
defaults:
  - override /model: mdn/paper
  - override /data: mdn/simulated

data:
  sensor: hico
  targets: [aph_4*, aph_5*, 'aph_6[0-8]*', aph_690]
  features: [Rrs_4*, Rrs_5*, 'Rrs_6[0-8]*', Rrs_690]
  test_fraction: 0.5
  val_fraction: 0.0
