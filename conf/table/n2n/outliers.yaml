title: Losses for text and for random impulses, on Kodak
overrides: [experiment=n2n, data=n2n/kodak]
quick: [model=n2n/best, model.views=1, trainer.max_steps=1000]
paper: [model=n2n/paper]
columns:
  - {label: Text 0.25, overrides: [data.noise=text]}
  - {label: Impulse 0.7, overrides: [data.noise=impulse]}
rows:
  - label: L2
    overrides: [model.loss=l2]
    published:
      Paper: {Text 0.25: 26.89, Impulse 0.7: 13.02}
  - label: L1
    overrides: [model.loss=l1]
    published:
      Paper: {Text 0.25: 35.75, Impulse 0.7: 16.36}
  - label: L0
    overrides: [model.loss=l0]
    published:
      Paper: {Impulse 0.7: 28.43}
  - label: Clean targets
    overrides: [data.targets=clean]
    published:
      Paper: {Text 0.25: 35.82, Impulse 0.7: 28.86}
sources:
  Paper:
    citation: Lehtinen et al. 2018
    differs: theirs are for one example image, after training on ImageNet.
