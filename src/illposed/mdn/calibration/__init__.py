"""From the members' mixtures to densities, intervals that hold, and flags for rows that are new to the model."""
