# Hu, Gripon and Pateux 2021, as in the authors' script.
_target_: illposed.ptmap.config.MapConfig
beta: 0.5
centring: true
lambda: 10.0
alpha: 0.2
centre_updates: 20
sinkhorn_iterations: null  # to convergence
