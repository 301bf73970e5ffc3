title: Chlorophyll-a from Landsat-8 OLI, trained on half of the samples (Smith et al. 2021)
overrides: [experiment=mdn/smith2021]
seeds: [0, 1, 2]
columns:
  - {label: MdSA, metric: test/Chla/mdsa}
  - {label: Bias, metric: test/Chla/sspb}
  - {label: RMSLE, metric: test/Chla/rmsle}
rows:
  - label: MDN, the paper's recipe
    quick: [trainer.max_steps=3000]
    published: {Paper: {MdSA: 49.0}}
  - {label: "MDN, mdn/best", overrides: [model=mdn/best]}
  - {label: XGBoost, overrides: [model=mdn/xgboost]}
  - {label: SVR, overrides: [model=mdn/svr]}
  - {label: MLP, overrides: [model=mdn/mlp]}
  - {label: OC3, overrides: [model=mdn/formula, model.algorithm=oc3]}
sources:
  Paper:
    citation: the abstract of Smith et al. 2021
    differs: its data set was never released.
