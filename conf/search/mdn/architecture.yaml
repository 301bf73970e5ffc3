trials: 30
objectives: [minimize headline]
space:
  model:
    layers: {low: 1, high: 6}
    width: {low: 16, high: 128, log: true}
    components: {low: 1, high: 8}
    learning_rate: {low: 3.0e-4, high: 1.0e-2, log: true}
    l2: {low: 1.0e-5, high: 1.0e-2, log: true}
    covariance_floor: {low: 1.0e-4, high: 3.0e-2, log: true}
