# Support vector regression on a spectrum's logarithms and shape.
_target_: illposed.mdn.config.SvrConfig
steps: 1
embedded_steps: null
penalty: 3.0
margin: 0.05
sharpness: 1.0  # the Gaussian kernel's gamma, times the number of features
