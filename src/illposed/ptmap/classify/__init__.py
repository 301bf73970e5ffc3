"""`illposed classify`: labels for the user's own files."""
