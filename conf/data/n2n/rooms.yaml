# Random rooms, path-traced by Mitsuba 3 on first use.
_target_: illposed.n2n.config.RoomsConfig
scenes: 100
references: 8  # further scenes, for validation and test
side: 96
samples: 4     # paths a pixel
reference_samples: 512
seed: 0
