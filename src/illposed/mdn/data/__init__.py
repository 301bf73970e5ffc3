"""From a user's table to the rows that a model learns from and is tested on."""
