title: A budget of 2,000 noisy images, spent on scenes or on shots; tested on Kodak
overrides: [experiment=n2n, data=n2n/capture]
quick:  # scenes so small that, as in the paper, the data run out before the budget does
  - model=n2n/best
  - model.views=1
  - model.crop=16
  - model.batch_size=16
  - data.side=16
  - data.test_side=128
  - trainer.max_steps=1500
paper: [model=n2n/paper]
columns:
  - {label: Gaussian 25}
rows:
  - {label: "100 scenes, one shot against the mean of 19", overrides: [data.averaged=true]}
  - {label: "100 scenes, all pairs of 20 shots"}
  - {label: "1,000 scenes of 2 shots", overrides: [data.scenes=1000, data.shots=2]}
