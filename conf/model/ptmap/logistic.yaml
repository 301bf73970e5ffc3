# Logistic regression on the support alone.
_target_: illposed.ptmap.config.LogisticConfig
beta: 0.5
negatives: signed
centring: false
c: 10.0  # the inverse of the penalty
