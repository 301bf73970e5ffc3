title: Gaussian noise of sigma 25 on three test sets (table 1 of Lehtinen et al. 2018)
overrides: [experiment=n2n, data=n2n/kodak]
columns:
  - {label: Kodak, overrides: [data.test_set=kodak]}
  - {label: BSD300, overrides: [data.test_set=bsd300]}
  - {label: Set14, overrides: [data.test_set=set14]}
rows:
  - label: Non-local means
    overrides: [model=n2n/nlm]
  - label: RED30, clean targets
    overrides: [model=n2n/red30, data.targets=clean]
    quick: [model.crop=32, trainer.max_steps=300]
    published:
      Paper: {Kodak: 32.50, BSD300: 31.07, Set14: 31.31}
  - label: RED30, noisy targets
    overrides: [model=n2n/red30]
    quick: [model.crop=32, trainer.max_steps=300]
    published:
      Paper: {Kodak: 32.48, BSD300: 31.06, Set14: 31.28}
  - label: U-Net, noisy targets
    overrides: [model=n2n/paper]
    quick: [model.crop=64, trainer.max_steps=300]
    published:
      NVlabs: {Kodak: 32.39, BSD300: 31.02}
  - label: n2n/best
    quick: [trainer.max_steps=2000]
sources:
  Paper:
    citation: Lehtinen et al. 2018
    differs: they trained on 50,000 ImageNet images, and we on BSD300's 200.
  NVlabs:
    citation: the README of NVlabs/noise2noise
    differs: they trained on 50,000 ImageNet images, and we on BSD300's 200.
