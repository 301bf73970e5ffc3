import pytest


@pytest.fixture
def mlflow_client(outputs):
    from mlflow import MlflowClient

    from illposed.lab.tracking.store import Store

    return lambda uri=None: MlflowClient(uri or Store(outputs).uri)


@pytest.fixture
def mlflow_runs(mlflow_client):
    def search(uri=None):
        client = mlflow_client(uri)
        return client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])

    return search
