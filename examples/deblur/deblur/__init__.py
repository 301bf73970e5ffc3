"""A fourth method, outside the package: a linear filter that undoes a blur."""
