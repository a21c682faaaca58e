import asyncio
import socket
from types import SimpleNamespace

import pytest

from fitd.errors import Unauthorized
from fitd_app.application import create_api
from fitd_app.http.access import authorize
from fitd_app.http.routing import policy_of
from tests.api.samples import ROW, WAITS_FOR_A_GPU, houses
from tests.service import Service, problem, reply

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
        **dict.fromkeys(["predict", "get_model"], "predict"),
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
