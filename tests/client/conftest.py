import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fitd import Client
from fitd.cli import main


@pytest.fixture(scope="session")
def client(fitd):
    with Client(fitd.url, "") as client:
        yield client


@pytest.fixture(scope="session")
def shop():
    random = np.random.default_rng(0)
    size, colour = random.uniform(1, 9, 120), random.choice(["red", "blue"], 120)
    price = 2 + 3 * size + 5 * (colour == "red") + random.normal(0, 0.1, 120)
    return pd.DataFrame({"size": size, "colour": colour, "price": price})


@pytest.fixture(scope="session")
def shop_csv(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    shop.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def line(client, shop):
    """A job that fitted the shop's prices by least squares."""
    return client.train(shop, "price", model={"type": "linear_regression"})


@pytest.fixture
def run(fitd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0, input=None, **variables):
        env = {"FITD_URL": fitd.url, "FITD_TOKEN": None} | variables
        done = CliRunner().invoke(main, list(map(str, arguments)), input, env, catch_exceptions=False, color=True)
        assert done.exit_code == code, done.output
        return done

    return run
