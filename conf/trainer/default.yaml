# Arguments of Lightning's Trainer; any other may be added. A budget replaces the model's own, and the first to run out ends training.
max_steps: null
max_time: null      # DD:HH:MM:SS
accelerator: auto   # auto, cpu, cuda or mps
devices: 1          # of one node, which share each batch of Noise2Noise or of a backbone
precision: auto     # auto, 32-true or bf16-mixed
deterministic: false
detect_anomaly: false
enable_progress_bar: true
