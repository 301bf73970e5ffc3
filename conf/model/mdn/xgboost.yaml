_target_: illposed.mdn.config.XGBoostConfig
steps: 600  # boosting rounds
embedded_steps: null
depth: 6
learning_rate: 0.03
subsample: 0.8
contrasts: true  # add (a - b) / (a + b) for each pair of up to 25 positive features
