_target_: illposed.n2n.config.TheoryConfig
seed: 0
