"""Reflectance in tables: the names of bands, sensors, resampling, and SeaBASS files."""
