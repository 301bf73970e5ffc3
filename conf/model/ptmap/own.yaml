# Your own classifier: give model.classifier=mine.SoftKMeans, and its keys as model.classifier.temperature=10.
_target_: illposed.ptmap.config.OwnClassifier
classifier: null
beta: 0.5
negatives: signed
centring: false
