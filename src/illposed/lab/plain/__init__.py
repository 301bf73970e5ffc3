"""`experiment=lightning`: anyone's LightningModule and data module, unchanged."""
