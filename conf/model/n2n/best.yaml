# A small residual U-Net on small crops, for budgets of minutes.
_target_: illposed.n2n.config.DenoiserConfig
steps: 20000
embedded_steps: 1500
network: residual
widths: [24, 48]
crop: 32
batch_size: 8
flips: true
learning_rate: 2.0e-3
warmup: 0.03   # shares of the budget
rampdown: 0.7
ramp: linear
gradient_clip: 0.02
