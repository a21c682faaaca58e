import copy
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fitd as package
from fitd import Client, JobFailed
from fitd.errors import InvalidInput, NotFound
from tests.client.relay import relay

LINEAR = {"model": {"type": "linear_regression"}}
NETWORK = {"model": {"layers": [{"units": 4}]}}


def test_the_public_surface_is_documented(client, pytestconfig):
    page = (pytestconfig.rootpath / "docs/client.md").read_text()
    assert all(getattr(package, name).__name__ == name and name in page for name in package.__all__)
    for name in set(dir(client)) - {"close"}:
        if not name.startswith("_"):
            assert name in page
            assert not inspect.ismethod(getattr(client, name)) or getattr(client, name).__doc__


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        ("import fitd", ()),
        ("from fitd.cli import main; main(['--help'], standalone_mode=False)", ()),
        ("from fitd import Client; Client()", ("httpx", "pydantic")),
    ],
)
def test_nothing_heavy_is_loaded(code, allowed):
    heavy = {"httpx", "pydantic", "numpy", "pandas", "polars", "pyarrow", "sklearn", "sqlalchemy", "torch", "tqdm"}
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], capture_output=True, text=True, check=True
    )
    assert heavy & set(done.stdout.splitlines()[-1].split()) == set(allowed)


def test_it_works_without_polars(fitd):
    code = """import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name == "polars" else find(name, *more)
from fitd import Client
client = Client()
job = client.train({"x": range(20), "c": list("ab" * 10)}, range(1, 41, 2), model={"type": "linear_regression"})
answer = client.predict(job, {"x": [3], "c": ["a"]}).to_frame()
print(type(client.history(job)).__module__.split(".")[0], answer["prediction"].round(6)[0])"""
    done = subprocess.run([sys.executable, "-c", code], env=fitd.env, capture_output=True, text=True)
    assert done.stdout.split() == ["pandas", "7.0"], done.stderr


def test_coefficients_are_numpys(client, shop, line):
    design = np.c_[np.ones(len(shop)), shop["size"], shop["colour"] == "red"]
    np.testing.assert_allclose(client.coefficients(line)["estimate"], np.linalg.lstsq(design, shop["price"])[0])
    assert client.importance(line)["name"].tolist() == ["size", "colour"]
    assert client.evaluate(line, line.spec["dataset"]).rows == len(shop)


def test_what_a_job_recorded(client, fitd, line, tmp_path):
    job = client.train(
        line.spec["dataset"], "price", **NETWORK, hyperparameters={"epochs": np.int64(3), "trace_steps": 2}
    )
    assert client.history(job).to_dict("records") == fitd.history({"id": job.id})
    assert Client(fitd.url, frames="polars").history(job).to_dicts() == fitd.history({"id": job.id})
    assert [step.step for step in client.trace(job)] == [1, 2]
    assert len(client.weights(job).networks[0].layers[0].bias) == 4
    assert client.plot(job, to=tmp_path / "loss.svg") == (tmp_path / "loss.svg").read_bytes().decode()


def test_every_kind_of_input_gets_the_services_answer(client, fitd, shop, shop_csv, line):
    rows = shop.to_dict("records")
    want = fitd.predict({"model": line.model}, rows, interval=0.5)
    inputs = shop[["size", "colour"]]
    for data in (
        shop,
        pl.from_pandas(shop),
        shop.iloc[:, ::-1],
        rows,
        shop_csv,
        inputs.to_numpy(),
        inputs.to_numpy().tolist(),
    ):
        for chunk_rows in (None, 50):
            answer = client.predict(line, data, interval=0.5, chunk_rows=chunk_rows)
            np.testing.assert_allclose(answer.predictions, want["predictions"], rtol=1e-12)
            np.testing.assert_allclose(answer.to_frame()["upper"], want["upper"], rtol=1e-12)


def test_rows_may_hold_the_values_of_numpy_and_pandas(client, line):
    rows = [{"size": gap, "colour": np.str_("red")} for gap in (None, np.nan, pd.NA, np.float32("nan"))]
    assert len(set(client.predict(line, rows).predictions)) == 1


def test_no_rows_have_no_predictions(client, shop, line):
    assert client.predict(line, shop[:0]).predictions.shape == client.predict(line, []).predictions.shape == (0,)


@pytest.mark.parametrize("labels", [[False, True], [3, 7], ["1", "2"], [0.5, 1.5]])
def test_labels_keep_their_type(client, labels):
    x = np.arange(40.0)
    y = np.array(labels)[(x > 20).astype(int)]
    answer = client.predict(client.train(x, y, model={"type": "logistic_regression"}), np.array([0, 39]))
    assert repr(answer.predictions.tolist()) == repr(answer.classes) == repr(labels)
    assert answer.probabilities.round().tolist() == [[1, 0], [0, 1]]


def test_an_array_binds_as_in_training_and_another_width_is_refused(client):
    x = np.random.default_rng(0).normal(size=(30, 3))
    x[:, 1] = 0  # The job leaves a constant column out.
    y = x @ [[1, 2], [0, 0], [3, 4]]
    job = client.train(x, y, **LINEAR)
    np.testing.assert_allclose(client.predict(job, x).predictions, y, atol=1e-9)
    with pytest.raises(InvalidInput, match=r"shape \(30, 5\)"):
        client.predict(job, np.c_[y, x])


def test_a_column_that_is_named_by_a_number(client):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)))
    frame[2] = 2 * frame[0]
    job = client.train(frame, 2, features=[0], **LINEAR)
    np.testing.assert_allclose(client.predict(job, frame).predictions, frame[2], atol=1e-9)


def test_chunks_go_to_one_model_while_its_alias_moves(client, fitd, shop, line):
    other = client.train(shop.assign(price=-shop["price"]), "price", **LINEAR)

    def move(method, _):
        if method == "POST":
            client.aliases.set("client-moving", other)

    for data in (shop, shop.to_dict("records")):
        client.aliases.set("client-moving", line)
        with relay(fitd, move) as between:
            assert (Client(between.url).predict("client-moving", data, chunk_rows=25).predictions > 0).all()


def test_a_bad_row_is_placed_and_warnings_are_merged(client, shop, line):
    odd = shop.assign(colour="green")
    assert [one.column for one in client.predict(line, odd, chunk_rows=50).warnings] == ["colour"]
    bad = shop.astype({"size": object})
    bad.loc[104, "size"] = "large"
    with pytest.raises(InvalidInput, match=r"(?i)row 5\b.*counted from row 101"):
        client.predict(line, bad, chunk_rows=50)
    with pytest.raises(InvalidInput, match="'color' meant to be 'colour'"):
        client.predict(line, shop.rename(columns={"colour": "color"}))


def test_a_refused_spec_has_the_services_sentence_and_leaves_no_dataset(client, shop):
    before = client.datasets.list(limit=1)
    with pytest.raises(InvalidInput, match="did you mean 'price'") as refusal:
        client.train(shop, "prize")
    assert refusal.value.loc[-1] == "target"
    with pytest.raises(InvalidInput, match="learning_rate"):
        client.train(shop, "price", hyperparameters={"learning_rate": float("nan")})
    assert client.datasets.list(limit=1) == before


def test_a_failed_job_raises_with_its_reason(client, line):
    with pytest.raises(JobFailed) as failure:
        client.train(
            line.spec["dataset"], "price", **LINEAR, hyperparameters={"optimizer": "sgd", "learning_rate": 1e9}
        )
    job = pickle.loads(pickle.dumps(failure.value)).job
    assert job.error.message in str(failure.value)
    with pytest.raises(InvalidInput, match="has no model"):
        client.predict(job, [])


def test_a_sweep_gives_its_best_model(client, shop, line):
    sweep = client.sweep(line.spec["dataset"], "price", {"hyperparameters.l2": np.array([10, 1e-4])}, **LINEAR)
    assert sweep.best.params == {"hyperparameters.l2": 1e-4}
    assert client.predict(sweep, shop).model == sweep.best.model
    assert client.sweeps.list(limit=1)[0].id == sweep.id


def test_a_model_moves_whole_and_any_name_is_safe_in_a_url(client, shop, line, tmp_path):
    client.export(line, to=tmp_path / "m.fitd")
    twin = client.import_model(tmp_path / "m.fitd")
    name = "client ü?#%41"
    client.aliases.set(name, line)
    client.aliases.set(name, twin)
    assert client.predict(name, shop).predictions.tolist() == client.predict(line, shop).predictions.tolist()
    assert client.aliases.rollback(name).model == line.model
    client.aliases.delete(name)
    client.models.delete(twin)
    with pytest.raises(NotFound):
        client.models.get(twin)


def test_lists_go_through_all_pages(client, line, monkeypatch):
    monkeypatch.setattr("fitd.client.resources._PAGE_ITEMS", 2)
    made = [client.train(line.spec["dataset"], "price", **LINEAR, tags={"client": "paged"}).id for _ in range(3)]
    assert [job.id for job in client.jobs.list(tag="client=paged")] == made[::-1]


def test_a_copy_holds_no_token_from_the_environment(monkeypatch):
    monkeypatch.delenv("FITD_URL", raising=False)
    monkeypatch.setenv("FITD_TOKEN", "a-secret")
    client = Client()
    assert b"a-secret" not in pickle.dumps(client) + repr(client).encode()
    assert pickle.loads(pickle.dumps(client)).url == copy.deepcopy(client).url == client.url
