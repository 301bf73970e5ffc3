# Lehtinen et al. 2018, as in the authors' code. The full budget takes hours on a GPU and days on a CPU.
_target_: illposed.n2n.config.DenoiserConfig
steps: 300000
embedded_steps: 20
network: paper
widths: null
crop: 256
batch_size: 4
flips: false
learning_rate: 3.0e-4
warmup: 0.0    # shares of the budget
rampdown: 0.3
ramp: cosine_squared
gradient_clip: null
