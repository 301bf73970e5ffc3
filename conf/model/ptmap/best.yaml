# Adaptive soft k-means, which is never told the class counts.
_target_: illposed.ptmap.config.AdaptiveConfig
beta: 0.5
negatives: signed
base: true  # centre and whiten by the base classes, if the data have them
classifier: null  # your own in place of the built-in one, on the same features
