# Queries are shared by a softmax of their distances.
_target_: illposed.ptmap.config.KMeansConfig
beta: 0.5
negatives: signed
centring: task
centre_updates: 20
temperature: 10.0
