_target_: hydra_plugins.illposed_sweeper.IllposedSweeper
params: null    # overrides to sweep, by key, as with Hydra's own sweepers
n_trials: null  # another name for search.trials
