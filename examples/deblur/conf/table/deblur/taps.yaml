title: Filter length against noise
overrides: [experiment=deblur]
seeds: [0, 1]
columns:
  - {label: quiet, overrides: [data.noise=0.05]}
  - {label: loud, overrides: [data.noise=0.5]}
rows:
  - {label: 1 tap, overrides: [model.taps=1]}
  - {label: 5 taps, overrides: [model.taps=5]}
