# A folder of scenes, each a subfolder with two or more .exr renders and, if you have one, reference.exr.
_target_: illposed.n2n.config.RendersConfig
path: ???
targets: noisy
seed: 0
