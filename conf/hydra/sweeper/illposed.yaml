_target_: hydra_plugins.illposed_sweeper.IllposedSweeper
params: null
