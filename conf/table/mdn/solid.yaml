title: Suspended solids (Balasubramanian et al. 2020)
overrides: [experiment=mdn/solid]
metric: test/TSS/mdsa
columns:
  - {label: MSI}
  - {label: MSI failures, metric: test/TSS/failures}
  - {label: OLCI, overrides: &olci [data.sensor=olci, "data.features=[Rrs_41*,Rrs_44*,Rrs_49*,Rrs_5*,Rrs_6*,Rrs_70*,Rrs_75*,Rrs_865]"]}
  - {label: OLCI failures, overrides: *olci, metric: test/TSS/failures}
  - {label: OLI, overrides: &oli [data.sensor=oli, "data.features=[Rrs_*]"]}
  - {label: OLI failures, overrides: *oli, metric: test/TSS/failures}
rows:
  - label: SOLID
    quick: [trainer.max_steps=3000, model.members=3]
    differs: its network learns from 30,000 spectra of our forward model, and the paper's from 789,385 of theirs.
  - {label: "MDN on TSS, the paper's recipe", overrides: [model=mdn/paper], quick: [trainer.max_steps=3000]}
  - {label: "MDN on TSS, mdn/best", overrides: [model=mdn/best]}
  - {label: Nechad, overrides: [model=mdn/formula, model.algorithm=nechad]}
  - {label: Novoa, overrides: [model=mdn/formula, model.algorithm=novoa]}
  - {label: Miller, overrides: [model=mdn/formula, model.algorithm=miller]}
  - {label: Petus, overrides: [model=mdn/formula, model.algorithm=petus]}
