# The nearest mean of a class's support.
_target_: illposed.ptmap.config.NearestMeanConfig
beta: 0.5
negatives: signed
centring: false
