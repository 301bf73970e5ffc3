early_stopping:
  _target_: illposed.lab.training.stopping.StopEarly
  monitor: null  # the headline metric on validation data, or any name that is logged
  mode: null     # min or max; by default, the way in which that metric is better
  patience: 3    # validations, of which a built-in model has ten unless trainer.val_check_interval is given
  min_delta: 0.0
