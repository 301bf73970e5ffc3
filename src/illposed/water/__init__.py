"""What is particular to water: reflectance bands and bio-optics."""
