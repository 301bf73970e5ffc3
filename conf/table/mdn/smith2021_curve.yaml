title: The learning curve, for chlorophyll-a from OLI (the supplement of Smith et al. 2021)
overrides: [experiment=mdn/smith2021]
metric: test/Chla/mdsa
axis: training set
columns:
  - {label: "MDN, the paper's recipe", quick: [trainer.max_steps=3000]}
  - {label: "MDN, mdn/best", overrides: [model=mdn/best]}
  - {label: XGBoost, overrides: [model=mdn/xgboost]}
rows:
  - {label: 100 rows, overrides: [data.train_rows=100]}
  - {label: 250 rows, overrides: [data.train_rows=250]}
  - {label: 500 rows, overrides: [data.train_rows=500]}
  - {label: 1000 rows, overrides: [data.train_rows=1000]}
  - {label: 2500 rows, overrides: [data.train_rows=2500]}
