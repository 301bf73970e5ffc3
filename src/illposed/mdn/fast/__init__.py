"""An accelerator for the built-in network. It takes the steps that `mdn/module.py` defines, without autograd."""
