_target_: illposed.ptmap.config.NearestMeanConfig
beta: 0.5
centring: false
