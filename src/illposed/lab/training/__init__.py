"""Computing a run with Lightning."""
