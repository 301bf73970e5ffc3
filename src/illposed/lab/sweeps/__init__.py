"""Grids, searches and paper tables: many runs from one command."""
