"""Paper tables and ablations: one YAML file in, our figures beside the published ones out."""
