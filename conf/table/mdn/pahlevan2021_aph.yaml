title: Phytoplankton's absorption at HICO's 50 bands, on simulated spectra (Pahlevan et al. 2021)
overrides: [experiment=mdn/pahlevan2021_aph]
columns:
  - {label: 444 nm, metric: test/aph_444/mdsa}
  - {label: 553 nm, metric: test/aph_553/mdsa}
  - {label: 621 nm, metric: test/aph_621/mdsa}
  - {label: 673 nm, metric: test/aph_673/mdsa}
  - {label: Failures at 673 nm, metric: test/aph_673/failures}
rows:
  - {label: "MDN, the paper's recipe", quick: [trainer.max_steps=1500, model.members=1]}
  - {label: "MDN, mdn/best", overrides: [model=mdn/best]}
  - {label: QAA, overrides: [model=mdn/formula, model.algorithm=qaa]}
