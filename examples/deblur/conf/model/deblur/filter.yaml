_target_: deblur.config.FilterConfig
steps: 100
taps: 5
learning_rate: 0.1
