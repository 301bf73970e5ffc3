"""From satellite scenes to maps."""
