_target_: illposed.ptmap.config.KMeansConfig
beta: 0.5
centring: true
centre_updates: 20
