title: Networks for Gaussian noise of sigma 25, on Kodak
overrides: [experiment=n2n, data=n2n/kodak]
quick: [data.test_side=96]
columns:
  - {label: PSNR}
rows:
  - label: Non-local means
    overrides: [model=n2n/nlm]
  - label: RED30
    overrides: [model=n2n/red30]
    quick: [model.crop=16, model.batch_size=2, model.learning_rate=1e-4, trainer.max_steps=200]
    published:
      Paper: {PSNR: 32.48}
  - label: U-Net
    overrides: [model=n2n/paper]
    quick: [model.crop=32, model.learning_rate=1e-3, trainer.max_steps=500]
    published:
      NVlabs: {PSNR: 32.39}
  - label: n2n/best
    quick: [trainer.max_steps=1000]
sources:
  Paper:
    citation: Lehtinen et al. 2018
    differs: they trained on 50,000 ImageNet images, and we on BSD300's 200.
  NVlabs:
    citation: the README of NVlabs/noise2noise
    differs: they trained on 50,000 ImageNet images, and we on BSD300's 200.
