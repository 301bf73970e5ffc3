defaults:
  - _self_
  - model: null
  - data: null
  - trainer: default
  - tracking: mlflow
  - callbacks: null
  - logger: null
  - experiment: null
  - search: null
  - table: null
  - debug: null
  - override hydra/sweeper: illposed
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0     # the model's; data.seed decides splits, episodes and test noise
name: null  # stands for the run in other commands
init_from: null  # a run whose weights training starts from

# The run record replaces Hydra's output folder.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${oc.env:ILLPOSED_OUTPUTS,outputs}/cache/hydra
  job:
    name: illposed
    chdir: false
