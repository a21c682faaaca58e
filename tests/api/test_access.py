import asyncio
import json
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

from fitd.errors import Unauthorized
from fitd_app.application import create_api
from fitd_app.http.access import authorize
from fitd_app.http.routing import policy_of
from tests.api.samples import ROW, WAITS_FOR_A_GPU, houses
from tests.service import Service, eventually, problem, reply

PUBLIC = ("/health", "/ready", "/docs", "/openapi.json", "/static-offline-docs/swagger-ui.css")


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example"}, 401),
        ({"Host": "localhost.other.example"}, 401),
        ({"Host": "127.0.0.1.other.example:80"}, 401),
        ({"X-Forwarded-For": "203.0.113.9"}, 401),
        ({"Forwarded": "for=203.0.113.9"}, 401),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
    ids=str,
)
def test_without_a_token_indirect_requests_are_told_to_make_one(fitd, headers, status):
    for path in ("/v1/jobs", "/v1/models/any/predict"):
        assert "fitd token create" in problem(fitd.http.post(path, json={}, headers=headers), status)


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1:1", "[::1]:8000"])
def test_without_a_token_a_local_page_is_answered(fitd, host):
    reply(fitd.http.get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"}))


def test_without_a_token_another_peer_is_refused():
    async def no_token_yet(_):
        return False

    state = {"app": SimpleNamespace(admin_secret=None, token=no_token_yet)}
    with pytest.raises(Unauthorized, match="another machine"):
        asyncio.run(authorize({"client": ("203.0.113.9", 1), "state": state}, {b"host": b"localhost"}, "predict"))


def test_only_these_routes_need_less_than_train_or_more():
    routes = [route for route in create_api().routes if route.path.startswith("/v1")]
    roles = {route.name: policy_of(route).role for route in routes}
    assert {name: role for name, role in roles.items() if role != "train"} == {
        **dict.fromkeys(["predict", "get_model", "get_identity"], "predict"),
        **dict.fromkeys(["create_token", "list_tokens", "delete_token"], "admin"),
    }


def test_tokens_roles_and_ownership(tmp_path, database_env, fitd):
    archive = fitd.http.get(
        f"/v1/models/{fitd.train(fitd.upload(houses()), 'price', features=list(ROW))['model']}/export"
    )
    with Service(tmp_path, "--workers", "0", **database_env) as service:
        http = service.http
        made = [reply(http.post("/v1/tokens", json={"role": "admin", "name": "root"}), 201)]
        assert http.get("/v1/jobs").headers["WWW-Authenticate"] == "Bearer"
        admin = bearer(made[0]["secret"])
        for role, name in (("train", "ann"), ("train", "bob"), ("predict", "shop")):
            made.append(reply(http.post("/v1/tokens", json={"role": role, "name": name}, headers=admin), 201))
        ann, bob, shop = (bearer(token["secret"]) for token in made[1:])

        for who, token in zip((admin, ann, bob, shop), made, strict=True):
            assert reply(http.get("/v1/me", headers=who)) == {"name": token["name"], "role": token["role"]}
        assert fitd.get("/v1/me") == {"name": None, "role": "admin"}
        for path in PUBLIC:
            assert http.get(path).status_code == 200
        for path in ("/metrics", "/v1/jobs", "/v1/nothing"):
            assert "Bearer" in problem(http.get(path), 401)
            assert "unknown" in problem(http.get(path, headers=bearer("fitd_wrong")), 401)
        with socket.create_connection(("127.0.0.1", service.port), timeout=10) as connection:
            connection.sendall(b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n")
            assert connection.recv(1000).startswith(b"HTTP/1.1 401"), "The body was waited for."

        dataset = reply(http.post("/v1/datasets", json={"name": "anns", "rows": houses()}, headers=ann), 201)
        spec, key = {"dataset": "anns", "target": "price", **WAITS_FOR_A_GPU}, {"Idempotency-Key": "same"}
        job, bobs = (reply(http.post("/v1/jobs", json=spec, headers=who | key), 202) for who in (ann, bob))
        model = reply(http.post("/v1/models", files={"file": ("m.fitd", archive.content)}, headers=ann), 201)
        reply(http.put("/v1/aliases/live", json={"model": model["id"]}, headers=ann))
        assert [one["created_by"] for one in (dataset, job, model, bobs)] == ["ann", "ann", "ann", "bob"]

        reply(http.post("/v1/models/live/predict", json={"rows": [ROW]}, headers=shop))
        assert [http.get(path, headers=shop).status_code for path in ("/v1/models/live", "/metrics")] == [200, 200]
        for path in ("/v1/models", "/v1/models/live/weights", "/v1/models/live/export", "/v1/datasets/anns/rows"):
            assert "`train`" in problem(http.get(path, headers=shop), 403)
        assert "`admin`" in problem(http.get("/v1/tokens", headers=ann), 403)

        problem(http.post("/v1/datasets?replace=true", json={"name": "anns", "rows": [ROW]}, headers=bob), 403)
        problem(http.post("/v1/jobs", json={**spec, "alias": "live"}, headers=bob), 403)
        problem(http.put("/v1/aliases/live", json={"model": model["id"]}, headers=bob), 403)
        reply(http.post(f"/v1/jobs/{bobs['id']}/cancel", headers=admin))
        for method, path in [
            ("POST", f"/v1/jobs/{job['id']}/cancel"),
            *(("DELETE", f"/v1/{path}") for path in (f"jobs/{job['id']}", "aliases/live", f"models/{model['id']}")),
            ("DELETE", "/v1/datasets/anns"),
        ]:
            problem(http.request(method, path, headers=bob), 403)
            assert http.request(method, path, headers=ann).is_success

        assert http.get("/metrics", headers=shop).is_success
        assert http.delete("/v1/tokens/shop", headers=admin).status_code == 204
        problem(http.get("/metrics", headers=shop), 401)
        assert "last admin" in problem(http.delete("/v1/tokens/root", headers=admin), 409)
        assert made[1]["secret"] not in problem(http.delete(f"/v1/tokens/{made[1]['secret']}", headers=admin), 404)
        listed = http.get("/v1/tokens", headers=admin).content
    kept = listed + b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not [token["name"] for token in made if token["secret"].encode() in kept]


def test_requests_that_are_under_way_end_with_their_token(tmp_path, database_env):
    with Service(tmp_path, "--workers", "0", **database_env) as service, ExitStack() as stack:
        http, secrets = service.http, {}
        for name in ("stays", "leaver"):
            secrets[name] = reply(http.post("/v1/tokens", json={"role": "admin", "name": name}), 201)["secret"]
            http.headers.update(bearer(secrets["stays"]))
        base = {"dataset": service.upload(houses())["id"], "target": "price", **WAITS_FOR_A_GPU}
        job = reply(http.post("/v1/jobs", json=base), 202)
        sweep = reply(
            http.post("/v1/sweeps", json={"base": base, "space": {"hyperparameters.l2": {"choice": [0, 1]}}}), 202
        )

        def begin(method, path, body=b"", name="leaver", withheld=0):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", service.port, timeout=30)))
            headers = bearer(secrets[name]) | {"Content-Length": str(len(body))}
            connection.request(method, path, body[: len(body) - withheld], headers)
            return connection

        new_admin = json.dumps({"role": "admin", "name": "back"}).encode()
        slow = begin("POST", "/v1/tokens", new_admin, withheld=1)
        waits = [begin("GET", f"/v1/{path}?wait=100") for path in (f"jobs/{job['id']}", f"sweeps/{sweep['id']}")]
        waits.append(begin("POST", "/v1/jobs?wait=100", json.dumps(base).encode()))
        ended, kept = (
            begin("GET", f"/v1/jobs/{job['id']}/events", name=name).getresponse() for name in ("leaver", "stays")
        )
        eventually(lambda: len(service.get("/v1/jobs")["items"]) == 3)
        assert http.delete("/v1/tokens/leaver").status_code == 204
        slow.send(new_admin[-1:])
        assert [one.getresponse().status for one in (slow, *waits)] == [401] * 4
        reply(http.post(f"/v1/jobs/{job['id']}/cancel"))
        assert (b"cancelled" in ended.read(), b"cancelled" in kept.read()) == (False, True)
        assert [token["name"] for token in service.get("/v1/tokens")["items"]] == ["stays"]


def test_the_operators_cap_shows_in_every_spec(tmp_path):
    with Service(tmp_path, "--workers", "0", FITD_MAX_JOB_SECONDS="60") as service:
        dataset = service.upload(houses())
        posted = [service.submit(dataset, "price", **limit) for limit in ({}, {"max_seconds": 61}, {"max_seconds": 5})]
        base = {"dataset": dataset["id"], "target": "price", **WAITS_FOR_A_GPU}
        sweep = reply(
            service.http.post("/v1/sweeps", json={"base": base, "space": {"hyperparameters.l2": {"choice": [0, 1]}}}),
            202,
        )
        posted.append(service.get(f"/v1/jobs/{sweep['trials'][0]['job']}"))
        assert [job["spec"]["max_seconds"] for job in posted] == [60, 60, 5, 60]


def test_a_token_from_the_settings_closes_the_service(tmp_path):
    with Service(tmp_path, "--workers", "0", FITD_ADMIN_TOKEN="from-a-vault") as service:
        problem(service.http.get("/v1/tokens"), 401)
        problem(service.http.get("/v1/tokens", headers=bearer("from-a-vaul")), 401)
        reply(service.http.get("/v1/tokens", headers=bearer("from-a-vault") | {"Host": "fitd.example"}))
        service.http.headers.update(bearer("from-a-vault"))
        problem(service.http.delete("/v1/tokens/from-a-vault"), 404)
        # It would own all that the token from the settings has made.
        problem(service.http.post("/v1/tokens", json={"role": "train", "name": "FITD_ADMIN_TOKEN"}), 409)
    assert "DELETE /v1/tokens/***" in service.log.read_text()
    assert "from-a-vault" not in service.log.read_text()
