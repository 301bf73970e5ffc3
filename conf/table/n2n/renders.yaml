title: Losses for Monte Carlo renders
overrides: [experiment=n2n/renders]
quick: [trainer.max_steps=500]
paper: [model=n2n/paper, data.side=256, data.scenes=860, data.samples=64, data.reference_samples=16384]
columns:
  - {label: Input, metric: test/input_psnr}
  - {label: Output}
rows:
  - label: L2
    overrides: [model.loss=l2, model.tone_map=none]
    published:
      Paper: {Input: 11.32, Output: 25.46}
  - label: L2, input tone-mapped
    overrides: [model.loss=l2, model.tone_map=input]
    published:
      Paper: {Input: 11.32, Output: 25.39}
  - label: L2, both tone-mapped
    overrides: [model.loss=l2, model.tone_map=both]
    published:
      Paper: {Input: 11.32, Output: 15.50}
  - label: Relative
    overrides: [model.loss=relative, model.tone_map=none]
    published:
      Paper: {Input: 11.32, Output: 29.05}
  - label: Relative, input tone-mapped
    overrides: [model.loss=relative, model.tone_map=input]
    published:
      Paper: {Input: 11.32, Output: 30.09}
sources:
  Paper:
    citation: Lehtinen et al. 2018
    differs: theirs are for one far noisier image, from their own renderer.
