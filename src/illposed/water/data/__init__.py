"""The named data sets of in situ samples, and adding GLORIA's rows to a user's own."""
