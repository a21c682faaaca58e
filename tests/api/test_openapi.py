import json
import re
import subprocess
from pathlib import Path

from fitd_app.http.examples import ALIAS, id_of
from tests.api.samples import LINEAR, houses
from tests.service import FITD, Service, reply


def operations(document):
    return [(method, path, one) for path, methods in document["paths"].items() for method, one in methods.items()]


def fields(node, trail):
    if isinstance(node, dict):
        for name, field in node.get("properties", {}).items():
            yield f"{trail}.{name}", field
        for name, child in node.items():
            if name not in ("example", "examples"):
                yield from fields(child, f"{trail}/{name}")


def test_the_page_loads_everything_from_the_service(fitd):
    links = re.findall(r"""(?:src=|href=|fetch\()["']([^"']+)""", fitd.http.get("/docs").text)
    assert len(links) >= 3
    for link in links:
        assert re.match(r"/\w", link), link
        assert fitd.http.get(link).status_code == 200


def test_everything_is_described(fitd):
    document = fitd.get("/openapi.json")
    described = list(fields(document, ""))
    for method, path, operation in operations(document):
        described.append((f"{method} {path}", operation))
        described += [(f"{method} {path} {one['name']}", one) for one in operation.get("parameters", [])]
    assert len(described) > 300
    assert [name for name, one in described if not one.get("description")] == []
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"


def example_requests(operation, path):
    """As the page would send them: the path and query of the parameters' examples, and each example of the body."""
    query = {}
    for parameter in operation.get("parameters", []):
        if "examples" in parameter or parameter.get("required"):
            value = parameter["examples"]["example"]["value"]
            path = path.replace(f"{{{parameter['name']}}}", str(value))
            if parameter["in"] == "query":
                query[parameter["name"]] = value
    content = operation.get("requestBody", {}).get("content", {}).get("application/json")
    if content is None:
        return [(path, query, None)]
    bodies = [one["value"] for one in content["examples"].values()] if "examples" in content else [content["example"]]
    return [(path, query, body) for body in bodies]


def test_the_examples_work_in_the_order_of_the_page(tmp_path):
    with Service(tmp_path, "--workers", "1") as service:
        ids = {}
        for method, template, operation in sorted(
            operations(service.get("/openapi.json")), key=lambda one: one[2]["x-step"]
        ):
            for path, query, body in example_requests(operation, template):
                # Ids cannot be known beforehand, nor can a file be an example.
                request = json.dumps([path, body])
                path, body = json.loads(re.sub(id_of(r"\b([a-z]+)"), lambda found: ids[found[1]], request))
                files = None
                if (method, path) == ("post", "/v1/models"):
                    files = {"file": ("m.fitd", service.http.get(f"/v1/models/{ALIAS}/export").content)}
                response = service.http.request(method, path, params=query, json=body, files=files)
                if path.endswith("/cancel"):
                    assert reply(response, 409)["code"] in ("job_ended", "sweep_ended")
                    continue
                assert response.is_success, (method, path, response.text)
                if response.status_code in (201, 202) and (made := response.json().get("id")):
                    ids[made.partition("_")[0]] = made
                if response.status_code == 202:
                    assert service.get(f"{path}/{made}", wait=100)["status"] == "succeeded"
                elif (method, path) == ("post", "/v1/tokens") and body["role"] == "admin":
                    service.http.headers["Authorization"] = f"Bearer {response.json()['secret']}"


def test_generated_requests_find_no_server_error_and_no_reply_that_breaks_the_schema(tmp_path):
    with Service(tmp_path, "--workers", "1", FITD_ADMIN_TOKEN="secret") as service:
        service.http.headers["Authorization"] = "Bearer secret"
        job = service.train(service.upload(houses(), name="houses"), "price", alias="houses", **LINEAR)
        (tmp_path / "schemathesis.toml").write_text(
            f'[parameters]\njob_id = "{job["id"]}"\n"query.wait" = 0\nref = "houses"\n'
        )
        command = [Path(FITD).with_name("schemathesis"), "run", f"{service.url}/openapi.json", "--seed", "1"]
        command += ["--header", "Authorization: Bearer secret", "--phases", "fuzzing", "--max-examples", "4"]
        command += ["--checks", "not_a_server_error,status_code_conformance,content_type_conformance"]
        command += ["--checks", "response_schema_conformance", "--exclude-method", "DELETE"]
        done = subprocess.run(
            command, cwd=tmp_path, env=service.env | {"NO_PROXY": "*"}, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-2000:]
