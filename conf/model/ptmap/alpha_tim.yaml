# Veilleux et al. 2021.
_target_: illposed.ptmap.config.AlphaTimConfig
beta: 1.0
negatives: signed
centring: false
temperature: 15.0
order: null  # of the entropies: 2 at one shot, and otherwise 7
iterations: 1000
learning_rate: 1.0e-4
