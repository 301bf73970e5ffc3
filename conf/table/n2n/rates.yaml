title: Each loss against the share of impulses, on Kodak
overrides: [experiment=n2n, data=n2n/kodak, data.noise=impulse]
quick: [model=n2n/best, model.views=1, data.test_side=128, trainer.max_steps=300]
paper: [model=n2n/paper]
axis: share of pixels, in training and at test
columns:
  - {label: L2, overrides: [model.loss=l2]}
  - {label: L1, overrides: [model.loss=l1]}
  - {label: L0, overrides: [model.loss=l0]}
rows:
  - {label: "0.1", overrides: ["data.train_levels=[0.1,0.1]", data.test_level=0.1]}
  - {label: "0.4", overrides: ["data.train_levels=[0.4,0.4]", data.test_level=0.4]}
  - {label: "0.7", overrides: ["data.train_levels=[0.7,0.7]", data.test_level=0.7]}
  - {label: "0.9", overrides: ["data.train_levels=[0.9,0.9]", data.test_level=0.9]}
