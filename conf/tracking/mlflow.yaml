# The store is mlflow.db in the outputs folder, or the server in MLFLOW_TRACKING_URI.
enabled: true
experiment: null  # by default, the name of the method
