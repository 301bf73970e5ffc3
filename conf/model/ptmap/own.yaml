# Your own classifier: give model._target_=your_module.YourClass, a subclass of illposed.ptmap.config.OwnClassifier.
_target_: ???
beta: 0.5
negatives: signed
centring: false
