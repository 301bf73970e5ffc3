# scikit-image's non-local means.
_target_: illposed.n2n.config.NonLocalMeansConfig
patch: 5
distance: 6
strength: 0.8  # h, in units of the estimated noise
