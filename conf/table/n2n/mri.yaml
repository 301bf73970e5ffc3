title: Undersampled MRI, with a tenth of the frequencies
overrides: [experiment=n2n/mri]
quick: [trainer.max_steps=300]
paper: [model=n2n/paper_mri, model.batch_size=16]
columns:
  - {label: Input, metric: test/input_psnr}
  - {label: Output}
rows:
  - label: Clean targets
    overrides: [data.targets=clean]
    published:
      Paper: {Input: 20.03, Output: 31.77}
  - label: Noisy targets
    published:
      Paper: {Input: 20.03, Output: 31.74}
sources:
  Paper:
    citation: Lehtinen et al. 2018
    differs: they trained on 5,000 T1 slices, and we on 156 of another contrast.
