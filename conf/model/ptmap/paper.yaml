# Hu, Gripon and Pateux 2021, as in the authors' script.
_target_: illposed.ptmap.config.MapConfig
beta: 0.5
negatives: signed  # or shift, by each item's minimum
centring: true     # the support and the queries separately; or task, base or false
lambda: 10.0
alpha: 0.2
centre_updates: 20
sinkhorn_iterations: null  # to convergence
balance: 1.0               # below 1, the classes' counts are soft
known_counts: false        # an oracle: tell it each episode's true counts
unit_mass: false           # a known mistake: a plan whose total is 1
