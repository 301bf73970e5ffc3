# It writes logs/csv/metrics.csv in the folder of the run.
csv:
  _target_: pytorch_lightning.loggers.CSVLogger
