"""Runs, records, tracking and reports. Knows no method."""
