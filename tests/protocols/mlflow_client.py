"""Run by test_mlflow.py in a network namespace: starts a service there and calls it with MLflow's own client."""

import socket
import sys

import pandas as pd
import pytest
import requests

from tests.exports.pages import check_example, examples, train_prices
from tests.exports.samples import mixed_rows
from tests.service import Service


def main(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    from mlflow.deployments import get_deploy_client

    with Service(folder, "--workers", "1", FITD_ADMIN_TOKEN="secret") as service:
        service.http.headers["Authorization"] = "Bearer secret"
        rows, features = mixed_rows(), ["size", "town", "open"]
        spec = {"features": features, "alias": "grades", "model": {"type": "softmax_regression"}}
        job = service.train(service.upload(rows), "grade", **spec)
        wanted, frame = service.predict(job, rows), pd.DataFrame(rows, dtype=object)[features]

        client = get_deploy_client(service.url)
        for payload in (
            {"dataframe_split": frame.to_dict("split")},
            {"dataframe_records": frame.to_dict("records")},
            {"inputs": frame.to_dict("list")},
            {"instances": frame.to_numpy().tolist()},
        ):
            assert client.predict(endpoint="grades", inputs=payload) == wanted
        with pytest.raises(requests.HTTPError, match=r"INVALID_PARAMETER_VALUE.*lacks the columns 'town', 'open'"):
            client.predict(endpoint="grades", inputs={"inputs": {"size": [1]}})
        endpoint = client.get_endpoint("grades")
        assert (endpoint.model.name, endpoint.endpoint_url) == (
            job["model"],
            f"{service.url}/endpoints/grades/invocations",
        )
        assert client.list_endpoints() == [endpoint]
        check_example(examples("protocols.md")[1], service, train_prices(service))
    print("agreed")


if __name__ == "__main__":
    main(sys.argv[1])
