"""The commands, in this process. test_terminal.py has what needs a real one."""

import json
import os
import re
import subprocess

import pandas as pd
import pytest

from fitd import Client
from fitd.cli.report import curl_line
from fitd.client.connection import Connection
from tests.client.relay import closed_port, first_of_each, relay
from tests.service import Service

LINEAR = ("--target", "price", "--model", "linear_regression")


def test_train_shows_the_metrics_beside_the_baseline(run, client, shop_csv):
    done = run("train", shop_csv, *LINEAR, "--set", "split.folds=3", "--set", "split.test=0.2")
    (job,) = client.jobs.list(limit=1)
    header, rmse = (re.search(pattern, done.stdout, re.MULTILINE)[0].split() for pattern in (r"^ +train.*", r"^rmse.*"))
    assert header == ["train", "test", "baseline", "folds"]
    want = [part.rmse for part in (job.metrics.train, job.metrics.test, job.metrics.baseline)]
    assert list(map(float, rmse[1:4])) == pytest.approx(want, rel=1e-3)
    assert job.id in done.stderr
    assert "\r" not in done.stderr
    assert run("jobs", job.id).stdout == run("wait", job.id).stdout == done.stdout


def test_users_text_stays_text_and_the_curl_line_runs(run, fitd, shop, tmp_path):
    names = {
        "size": 'it\'s $(touch made) `touch made` \\ "q" !',
        "colour": "[red]\x1b[2J\x9b\u202e\nü",
        "price": "p\x1b]0;t\x07",
    }
    shop.rename(columns=names).assign(**{"\x1b[1mone": 1}).to_csv("odd.csv", index=False)
    with closed_port() as proxy:
        done = run(
            "train", "odd.csv", "-t", names["price"], *LINEAR[2:], "--alias", "client's $a [1]", http_proxy=proxy
        )
        shown = done.output + "".join(run(*more).output for more in (["jobs"], ["models"], ["upload", "odd.csv"]))
        shown += run("train", "odd.csv", "-t", "p", code=1).output
        env = os.environ | {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        answer = subprocess.run(["sh", "-c", done.stdout.splitlines()[-1]], env=env, capture_output=True, check=True)
    assert shown.replace("\n", "").isprintable()
    assert "Note: " in done.stderr
    assert len(json.loads(answer.stdout)["predictions"]) == 1
    assert not (tmp_path / "made").exists()


def test_a_wide_model_gets_a_curl_line_with_its_file(run, shop):
    shop.assign(**{"n" * 150 + str(n): shop["size"] ** (n / 9) for n in range(15)}).to_csv('a,b;"c.csv', index=False)
    command = run("train", 'a,b;"c.csv', *LINEAR).stdout.splitlines()[-1]
    assert len(subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout.splitlines()) == 1 + len(
        shop
    )


def test_the_token_is_used_and_never_printed(run, shop_csv, tmp_path):
    with Service(tmp_path / "guarded", "--workers", "0", FITD_ADMIN_TOKEN=(secret := "s3cret-" + "x" * 32)) as guarded:
        run("export", json.loads(run("train", shop_csv, *LINEAR, "--json").stdout)["model"], "-o", "m.fitd")
        assert "set FITD_TOKEN" in run("jobs", code=1, FITD_URL=guarded.url).stderr
        model = run("import", "m.fitd", FITD_URL=guarded.url, FITD_TOKEN=secret).stdout.strip()
        with Client(guarded.url, secret) as client, pytest.MonkeyPatch.context() as patch:
            patch.setenv("FITD_URL", guarded.url)
            patch.setenv("FITD_TOKEN", secret)
            command = curl_line(client, model, client.models.get(model).example, None)
            answer = subprocess.run(["sh", "-c", command], capture_output=True, check=True)
    assert secret not in command
    assert json.loads(answer.stdout)["model"] == model


YAML = "target: no\nhyperparameters:\n  learning_rate: 1e-3\n  epochs: 9\n  shuffle: no\ntags: {day: 2024-01-02}\n"
JSON = """{
\t"target": "no", "tags": {"day": "2024-01-02"},
\t"hyperparameters": {"learning_rate": 1e-3, "epochs": 9, "shuffle": false}
}"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.yaml", YAML.encode()),
        ("s.yml", YAML.encode("utf-16")),
        ("s.json", JSON.encode("utf-8-sig")),
        ("s", JSON.encode()),
    ],
)
def test_a_spec_is_read_as_it_was_meant(run, shop, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    data = shop.rename(columns={"price": "no"}).to_csv(index=False)
    changes = ["--set", "hyperparameters.epochs=2", "--set", "model.layers=[{units: 3}]", "--set", "tags.v.1=2"]
    spec = json.loads(run("train", "-", "--spec", name, *changes, "--json", input=data).stdout)["spec"]
    assert (spec["target"], spec["tags"]) == ("no", {"day": "2024-01-02", "v.1": "2"})
    assert spec["hyperparameters"].items() >= {"learning_rate": 0.001, "epochs": 2, "shuffle": False}.items()
    assert spec["model"]["layers"][0]["units"] == 3


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("s.json", '{"a": 1,}', "not valid JSON"),
        ("s.yaml", "seed: 1\nseed: 2", "duplicate key"),
        ("s.yaml", "a: [1\n", "in line 2"),
        ("s.yaml", "- a", "must hold the fields"),
        ("s.yaml", "hyperparameter: {}", "did you mean 'hyperparameters'"),
    ],
)
def test_a_bad_spec_gets_one_line_and_leaves_no_dataset(run, client, shop_csv, tmp_path, name, content, said):
    (tmp_path / name).write_text(content)
    before = client.datasets.list(limit=1)
    done = run("train", shop_csv, *LINEAR, "--spec", name, code=1)
    assert (done.stdout, client.datasets.list(limit=1)) == ("", before)
    assert re.fullmatch(f"Error: .*{said}.*", done.stderr.splitlines()[-1])


def test_a_wrong_command_line_exits_with_2(run, shop_csv):
    assert "--target" in run("train", shop_csv, code=2).stderr
    assert "does not exist" in run("train", "absent.csv", *LINEAR, code=2).stderr
    assert "did you mean 'decimal'" in run("upload", shop_csv, "--option", "decimals=,", code=2).stderr
    assert "would be lost" in run("predict", "m", shop_csv, "-o", shop_csv, code=2).stderr


def test_a_failed_job_exits_with_1_and_still_prints_its_json(run, shop_csv):
    wild = ["--set", "hyperparameters={optimizer: sgd, learning_rate: 1e9}"]
    done = run("train", shop_csv, *LINEAR, *wild, "--json", code=1)
    job = json.loads(done.stdout)
    assert job["error"]["message"] in done.stderr
    assert job["error"]["message"] in run("cancel", job["id"], code=1).stderr


@pytest.mark.parametrize("command", [["jobs"], ["export", "m"], ["predict", "m", "-"]])
def test_a_stopped_service_gets_a_one_line_hint(run, command, tmp_path):
    with closed_port() as url:
        done = run(*command, code=1, input="a\n1\n", FITD_URL=url)
    assert done.stderr == f"Error: fitd does not answer at {url}; start it with `fitd serve`, or set FITD_URL.\n"
    assert list(tmp_path.iterdir()) == []


def test_predict_writes_the_answer_byte_for_byte(run, fitd, line, tmp_path):
    content = 'size;colour;note\r\n1,5;red;"Köln\r\n\x1b[1m"\r\n2,5;grün;=1+1\r\n'.encode("utf-8-sig")
    (tmp_path / "in.csv").write_bytes(content)
    route = f"/v1/models/{line.model}/predict?format=csv&keep=note,size"
    want = fitd.http.post(route, files={"file": ("in.csv", content)}).content
    done = run("predict", line.model, "in.csv", "--keep", "note", "--keep", "size")
    assert done.stdout_bytes == want
    assert "unseen" in done.stderr
    with relay(fitd, first_of_each("cut")) as shaky:
        run("predict", line.model, "-", "--keep", "note,size", "-o", "out.csv", input=content, FITD_URL=shaky.url)
    assert (tmp_path / "out.csv").read_bytes() == want
    run("predict", line.model, "in.csv", "-o", "out.xlsx")
    assert (tmp_path / "out.xlsx").read_bytes().startswith(b"PK")
    assert len(json.loads(run("predict", line.model, "in.csv", "--json").stdout)["predictions"]) == 2


def test_an_output_is_never_half_written(run, fitd, line, shop_csv, tmp_path, monkeypatch):
    monkeypatch.setitem(Connection.__init__.__kwdefaults__, "retry_seconds", 0)
    (output := tmp_path / "out.csv").write_text("earlier")
    with relay(fitd, lambda *_: "cut") as broken:
        run("predict", line.model, shop_csv, "-o", output, code=1, FITD_URL=broken.url)
        assert run("predict", line.model, shop_csv, code=1, FITD_URL=broken.url).stdout == ""
    run("predict", line.model, "-", "-o", output, code=1, input="size,colour\nbig,red\n")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "earlier")]
    assert "no/out.csv" in run("predict", line.model, shop_csv, "-o", "no/out.csv", code=1).stderr


def test_an_output_keeps_its_link_and_its_mode(run, line, shop_csv, tmp_path):
    (private := tmp_path / "private.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to(private)
    run("predict", line.model, shop_csv, "-o", "link.csv")
    assert private.read_text().startswith("prediction")
    assert private.stat().st_mode & 0o777 == 0o600


def test_export_names_its_file(run, client, line, tmp_path):
    assert run("export", line.model).stdout == f"{line.model}.fitd\n"
    assert (tmp_path / f"{line.model}.fitd").read_bytes() == client.export(line)
    assert run("export", line.model, "--format", "onnx", "-o", "-").stdout_bytes == client.export(line, "onnx")


def test_lists_filter_and_a_detached_job_can_be_cancelled(run, line):
    endless = ["--set", "hyperparameters={epochs: 1000000, batch_size: 1}", "--set", "tags.client=detached"]
    job = run("train", "--dataset", line.spec["dataset"], "-t", "price", *endless, "--detach").stdout.strip()
    assert run("cancel", job).stdout == f"{job} was cancelled.\n"
    assert [one["id"] for one in json.loads(run("jobs", "--tag", "client=detached", "--json").stdout)] == [job]
    assert run("jobs", "--status", "cancelled", "--limit", 1).stdout.splitlines()[1].split()[:2] == [job, "cancelled"]
    assert "was cancelled" in run("wait", job, code=1).stderr
    run("delete", "job", job)
    assert job in run("jobs", job, code=1).stderr
    assert len(run("datasets", "--limit", 1).stdout.splitlines()) == 2


def test_a_file_or_frame_to_judge_is_read_as_the_models_own_data_and_is_not_kept(run, client):
    days = pd.date_range("2024-01-01", periods=200)
    table = pd.DataFrame({"day": days, "kilos": 1 + days.day % 7 / 8})
    table["price"] = days.day_of_year + 8 * table.kilos
    written = {"index": False, "sep": ";", "decimal": ",", "date_format": "%d/%m/%Y"}
    table.to_csv("all.csv", **written)
    table[days.day < 13].to_csv("unclear.csv", **written)  # Alone, its dates could be month-first.
    job = client.train("all.csv", "price", model={"type": "linear_regression"})
    newest = client.datasets.list(limit=1)
    scores = json.loads(run("evaluate", job.model, "unclear.csv", "--json").stdout)
    assert (scores["rows"], scores["rmse"]) == (84, pytest.approx(0, abs=1e-6))
    assert client.evaluate(job, table).rmse == pytest.approx(0, abs=1e-6)
    assert json.loads(run("drift", job.model, "unclear.csv", "--json").stdout)["rows"] == 84
    assert client.drift(job, table.assign(kilos=1000 * table.kilos)).features[0].name == "kilos"
    assert "kilos" in run("evaluate", job.model, "-", input="day;price\n13/01/2024;1\n", code=1).stderr
    assert client.datasets.list(limit=1) == newest
