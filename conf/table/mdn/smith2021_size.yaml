title: Layers against nodes, for chlorophyll-a from OLI (the supplement of Smith et al. 2021)
overrides: [experiment=mdn/smith2021]
quick: [trainer.max_steps=3000, model.members=3]
metric: test/Chla/mdsa
axis: depth
columns:
  - {label: 25 nodes, overrides: [model.width=25]}
  - {label: 50 nodes, overrides: [model.width=50]}
  - {label: 100 nodes, overrides: [model.width=100]}
  - {label: 200 nodes, overrides: [model.width=200]}
rows:
  - {label: 2 layers, overrides: [model.layers=2]}
  - {label: 3 layers, overrides: [model.layers=3]}
  - {label: 5 layers, overrides: [model.layers=5]}
  - {label: 8 layers, overrides: [model.layers=8]}
