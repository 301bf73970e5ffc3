"""From the command line to a checked job."""
