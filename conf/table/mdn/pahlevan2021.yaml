title: Chlorophyll-a at HICO's bands, on simulated spectra (Pahlevan et al. 2021)
overrides: [experiment=mdn/pahlevan2021]
columns:
  - {label: MdSA, metric: test/Chla/mdsa}
  - {label: Failures, metric: test/Chla/failures}
rows:
  - {label: "MDN, the paper's recipe", quick: [trainer.max_steps=3000]}
  - {label: "MDN, mdn/best", overrides: [model=mdn/best]}
  - {label: Two-band, overrides: [model=mdn/formula, model.algorithm=two_band]}
  - {label: NDCI, overrides: [model=mdn/formula, model.algorithm=ndci]}
  - {label: "OC3, given the blue bands too", overrides: [model=mdn/formula, model.algorithm=oc3, data.features=null]}
