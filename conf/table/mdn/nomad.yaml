title: Phytoplankton's absorption at six bands in NOMAD, cross-validated by cruise
overrides: [experiment=mdn, data=mdn/nomad, data.group=cruise, "data.targets=[aph_411,aph_443,aph_489,aph_510,aph_555,aph_670]"]
columns:
  - {label: 443 nm, metric: test/aph_443/mdsa}
  - {label: 489 nm, metric: test/aph_489/mdsa}
  - {label: 555 nm, metric: test/aph_555/mdsa}
  - {label: 670 nm, metric: test/aph_670/mdsa}
  - {label: Failures at 670 nm, metric: test/aph_670/failures}
rows:
  - {label: "MDN, the paper's recipe", overrides: [model=mdn/paper], quick: [trainer.max_steps=2000, model.members=3]}
  - {label: "MDN, mdn/best", overrides: [model=mdn/best]}
  - {label: QAA, overrides: [model=mdn/formula, model.algorithm=qaa]}
