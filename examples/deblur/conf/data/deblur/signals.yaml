_target_: deblur.config.SignalsConfig
noise: 0.05
seed: 0
