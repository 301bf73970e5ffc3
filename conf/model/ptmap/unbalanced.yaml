# PT+MAP with soft class counts, centred on the whole task.
_target_: illposed.ptmap.config.MapConfig
beta: 0.5
negatives: signed
centring: task
lambda: 10.0
alpha: 0.2
centre_updates: 20
sinkhorn_iterations: 20
balance: 0.5
known_counts: false
unit_mass: false
