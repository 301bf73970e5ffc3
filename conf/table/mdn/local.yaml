title: Local, global and combined models, on the table that you give
overrides: [experiment=mdn, data=mdn/table]
columns:
  - {label: Error}
rows:
  - {label: Your rows, overrides: [data.train_on=local]}
  - {label: GLORIA, overrides: [data.train_on=global]}
  - {label: Both, overrides: [data.train_on=combined]}
