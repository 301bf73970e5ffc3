# Each query goes wholly to its nearest centre.
_target_: illposed.ptmap.config.KMeansConfig
beta: 0.5
negatives: signed
centring: true
centre_updates: 20
temperature: null
