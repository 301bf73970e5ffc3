# @package _global_
# Times each of Lightning's hooks, and writes the profile to the run's logs folder.
trainer:
  profiler: simple
