title: Gaussian noise of sigma 25 on the other test sets (table 1 of Lehtinen et al. 2018)
overrides: [experiment=n2n, data=n2n/kodak]
quick: [model.views=1, trainer.max_steps=1000]
paper: [model=n2n/red30]
columns:
  - {label: BSD300, evaluate: [data.test_set=bsd300]}
  - {label: Set14, evaluate: [data.test_set=set14]}
rows:
  - label: Clean targets
    overrides: [data.targets=clean]
    published:
      Paper: {BSD300: 31.07, Set14: 31.31}
  - label: Noisy targets
    published:
      Paper: {BSD300: 31.06, Set14: 31.28}
sources:
  Paper:
    citation: Lehtinen et al. 2018
    differs: they trained on 50,000 ImageNet images, and we on BSD300's 200.
