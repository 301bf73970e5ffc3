# Crop and batch size change the cost of a step: give trainer.max_time to compare them at equal cost.
trials: 20
objectives: [maximize headline]
space:
  model:
    learning_rate: {low: 2.0e-4, high: 1.0e-2, log: true}
    batch_size: {low: 2, high: 16, log: true}
    crop: {choices: [32, 64]}
    rampdown: {low: 0.1, high: 1.0}
