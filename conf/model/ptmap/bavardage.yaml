# Hu, Pateux and Gripon 2023. It needs base classes.
_target_: illposed.ptmap.config.BavardageConfig
beta: 0.5
negatives: signed
temperature: 30.0
shrinkage: 10.0
centre_updates: 5
