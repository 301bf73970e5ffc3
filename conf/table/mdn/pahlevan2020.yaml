title: Chlorophyll-a from MSI and OLCI, trained on a third of the samples (Pahlevan et al. 2020)
overrides: [experiment=mdn/pahlevan2020]
metric: test/Chla/mdsa
seeds: [0, 1, 2]
columns:
  - {label: MSI}
  - {label: MSI failures, metric: test/Chla/failures}
  - {label: OLCI, overrides: &olci [data=mdn/maciel, data.sensor=olci, "data.features=[Rrs_41*,Rrs_44*,Rrs_49*,Rrs_5*,Rrs_6*,Rrs_70*,Rrs_75*,Rrs_77*]"]}
  - {label: OLCI failures, overrides: *olci, metric: test/Chla/failures}
rows:
  - label: MDN, the paper's recipe
    quick: [trainer.max_steps=3000]
    published: {Paper: {MSI: 24.0, OLCI: 23.0}}
  - {label: "MDN, mdn/best", overrides: [model=mdn/best]}
  - {label: OC2, overrides: [model=mdn/formula, model.algorithm=oc2]}
  - label: OC3
    overrides: [model=mdn/formula, model.algorithm=oc3]
    published: {Paper: {MSI: 108.0, OLCI: 106.0}}
  - {label: Two-band, overrides: [model=mdn/formula, model.algorithm=two_band]}
  - {label: Three-band, overrides: [model=mdn/formula, model.algorithm=three_band]}
  - {label: NDCI, overrides: [model=mdn/formula, model.algorithm=ndci]}
  - {label: Gons, overrides: [model=mdn/formula, model.algorithm=gons]}
  - label: Blend
    overrides: [model=mdn/formula, model.algorithm=blend]
    published: {Paper: {MSI: 57.0, OLCI: 65.0}}
sources:
  Paper:
    citation: the README of BrandonSmithJ/MDN, the code of Pahlevan et al. 2020
    differs: it trained on half of a data set that was never released, and dropped failures.
