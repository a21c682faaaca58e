import httpx
import pytest

from fitd import Client, FitdError
from fitd.client.connection import is_local, service_url, token_for
from fitd.errors import InvalidInput, Unavailable
from tests.client.relay import closed_port, first_of_each, relay

LINEAR = {"model": {"type": "linear_regression"}}


@pytest.mark.parametrize("fault", ["lose", "cut", "busy"])
def test_a_repeated_request_makes_no_double(client, fitd, shop_csv, line, fault):
    alias, datasets = f"client-{fault}", len(client.datasets.list())
    client.aliases.set(alias, line)
    with relay(fitd, first_of_each(fault)) as between, Client(between.url) as shaky:
        job = shaky.train(shop_csv, "price", **LINEAR, tags={"client": fault}, alias=alias)
        twin = shaky.import_model(shaky.export(job))
        shaky.aliases.set(alias, twin)
        assert shaky.aliases.rollback(alias).model == job.model
        shaky.models.delete(twin)
    assert between.seen.count(("POST", "/v1/jobs")) == 2
    assert [one.id for one in client.jobs.list(tag=f"client={fault}")] == [job.id]
    assert len(client.datasets.list()) == datasets + 1
    assert client.models.list(limit=1)[0].id == job.model


def test_a_lasting_outage_ends_by_naming_the_job(client, fitd, line):
    with (
        relay(fitd, lambda method, _: "lose" if method == "GET" else None) as between,
        pytest.raises(Unavailable, match=r"does not answer.* job_\w+ is kept"),
    ):
        Client(between.url, retry_seconds=0.2).train(line.spec["dataset"], "price", **LINEAR)
    assert client.jobs.wait(client.jobs.list(limit=1)[0]).status == "succeeded"


def test_a_stopped_service_is_reported_without_a_retry(monkeypatch):
    monkeypatch.setattr("time.sleep", pytest.fail)
    with closed_port() as url, pytest.raises(Unavailable, match=f"{url}; start it with `fitd serve`"):
        Client(url).jobs.list()


def test_an_answer_from_something_else_is_named(fitd):
    with relay(fitd, lambda *_: "busy") as other, pytest.raises(FitdError, match=r"503 .* not as fitd does"):
        Client(other.url, retry_seconds=0).jobs.list()

    with pytest.raises(FitdError, match="200 OK, and not as fitd does"):
        Client(fitd.url).get("/docs")


def test_a_proxy_gets_no_local_call_but_the_others(fitd, monkeypatch):
    with relay(fitd, lambda *_: "busy") as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        for url in (fitd.url, f"localhost:{fitd.port}/"):
            assert Client(url).get("/v1/workers")
        assert proxy.seen == []
        monkeypatch.setattr("fitd.client.connection.is_local", lambda _: False)
        with pytest.raises(Unavailable):
            Client(fitd.url, retry_seconds=0).get("/health")
        assert proxy.seen == [("GET", f"{fitd.url}/health")]


def test_which_hosts_are_this_machine():
    hosts = ["localhost", "a.localhost", "127.1.2.3", "[::1]", "0.0.0.0", "localhost.example", "192.0.2.1"]
    assert [is_local(service_url(host)) for host in hosts] == [True] * 5 + [False] * 2


def test_the_environments_token_goes_only_to_its_own_service(monkeypatch):
    monkeypatch.setenv("FITD_URL", "https://one.example/")
    monkeypatch.setenv("FITD_TOKEN", " secret\n")
    assert token_for(httpx.URL("https://one.example"), None) == "secret"
    assert token_for(httpx.URL("https://two.example"), None) is None


@pytest.mark.parametrize(
    "arguments", [("ftp://host",), ("http://me:secret@host",), ("http://host:secret",), (None, "sec\nret")]
)
def test_a_bad_url_or_token_is_refused_without_showing_it(arguments):
    with pytest.raises(InvalidInput) as refusal:
        Client(*arguments)
    assert "sec" not in str(refusal.value)
