# It writes to logs/tensorboard in the folder of the run. View them with: tensorboard --logdir outputs/runs
tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  default_hp_metric: false
