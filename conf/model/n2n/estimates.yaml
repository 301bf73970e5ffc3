# Point estimates, for experiment=n2n/theory.
_target_: illposed.n2n.config.EstimatesConfig
steps: 600
embedded_steps: null
learning_rate: 0.02
