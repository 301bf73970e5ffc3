title: Clean against noisy targets, on Kodak with synthetic noise
overrides: [experiment=n2n, data=n2n/kodak]
quick: [model=n2n/best, model.views=1]
paper: [model=n2n/paper, trainer.max_steps=500000]
columns:
  - {label: Gaussian 25, overrides: [data.noise=gaussian], quick: [trainer.max_steps=5000]}
  - {label: Brown 25, overrides: [data.noise=brown], quick: [trainer.max_steps=1000]}
  - {label: Poisson 30, overrides: [data.noise=poisson], quick: [trainer.max_steps=5000]}
  - {label: Bernoulli 0.5, overrides: [data.noise=bernoulli], quick: [trainer.max_steps=1000]}
rows:
  - label: Clean targets
    overrides: [data.targets=clean]
    published:
      NVlabs: {Gaussian 25: 32.38, Poisson 30: 31.66}
      Paper: {Bernoulli 0.5: 33.01}
  - label: Noisy targets
    overrides: [data.targets=noisy]
    published:
      NVlabs: {Gaussian 25: 32.39, Poisson 30: 31.66}
      Paper: {Bernoulli 0.5: 33.17}
sources:
  NVlabs:
    citation: the README of NVlabs/noise2noise, the code of Lehtinen et al. 2018
    differs: they trained on 50,000 ImageNet images, and we on BSD300's 200.
  Paper:
    citation: Lehtinen et al. 2018
    differs: they trained on 50,000 ImageNet images, and we on BSD300's 200.
