# @package _global_
# Anyone's LightningModule and data module. The keys beside each _target_ are the arguments of its class.
lightning: true
model:
  _target_: ???
data:
  _target_: null  # with none, the LightningModule's own loaders are used
