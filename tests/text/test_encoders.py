"""Pretrained encoders: when a job takes one, its cache, its safety and its storage."""

import io
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
from onnx import TensorProto, helper
from sqlalchemy import select

from fitd.encoding.text import sentences
from fitd.errors import InvalidInput, JobFailure
from fitd.model import archive
from fitd.pretrained.attachment import Attachment
from fitd.pretrained.runtime import is_plain
from fitd.store import tables
from fitd.store.blobs import archives
from fitd.store.resources import models
from fitd.store.resources.ownership import LOCAL
from fitd_workers.pretrained import encoders
from fitd_workers.pretrained.fetching import fetch
from tests.encoders import needs_encoder
from tests.in_process import Local
from tests.service import Service, reply
from tests.store.samples import SUMMARY, collect, read, write
from tests.text.samples import named, remarks, toy_graph
from tests.unwatched import Unwatched

TEXTS, TOPIC = remarks(200, synonyms=2000)
SPLIT = {"test": 0.25}


@pytest.fixture
def local(tmp_path):
    return Local.of(tmp_path, remark=TEXTS, y=named(TOPIC))


@pytest.fixture
def embedded(monkeypatch):
    """The inputs that workers have put through an encoder."""
    inputs, runner = [], encoders.runner
    monkeypatch.setattr(encoders, "runner", lambda graph: lambda one: inputs.append(one) or runner(graph)(one))
    return inputs


def test_an_encoder_joins_only_where_it_helps(toy_encoder, local, tmp_path):
    helped = local.train(split=SPLIT)
    assert helped.metrics.test.accuracy == 1
    assert not helped.warnings
    assert local.train(split=SPLIT, preprocessing={"text": "ngrams"}).metrics.test.accuracy < 0.6

    other = Local.of(tmp_path, remark=TEXTS, y=["help" in text for text in TEXTS])
    assert not other.train(split=SPLIT).model.encoder.networks
    assert other.train(split=SPLIT, preprocessing={"text": "both"}).model.encoder.networks


def test_a_large_column_is_embedded_only_if_a_sample_gains(toy_encoder, tmp_path, embedded, monkeypatch):
    monkeypatch.setattr("fitd.encoding.text.learning._TRIAL_ROWS", 45)
    Local.of(tmp_path, remark=TEXTS, y=["help" in text for text in TEXTS]).train(split=SPLIT)
    assert len(embedded) == 45


def test_each_text_is_embedded_once_for_folds_retries_and_other_jobs(toy_encoder, local, embedded, monkeypatch):
    class Cancelled(Unwatched):
        def poll(self, snapshot=None):
            if len(embedded) > 50:
                raise InterruptedError

    with pytest.raises(InterruptedError):
        local.train(split=SPLIT, monitor=(monitor := Cancelled()))
    assert len(embedded) < 120
    assert monitor.stages[-1] == "embedding"
    (cache,) = local.table.parent.glob(f"{local.table.name}.{'?' * 20}")
    with cache.open("ab") as file:
        file.write(b"cut short")
    assert local.train(split={"test": 0.2, "folds": 2}, refit=True).metrics.test.accuracy == 1
    local.train(seed=5, preprocessing={"text": "pretrained"})
    assert len(embedded) == len(TEXTS)


def test_without_a_hub_auto_does_without_and_a_job_that_asked_fails(hub_cache, local):
    result = local.train(monitor=(monitor := Unwatched()))
    assert "fitd download" in result.warnings["no_pretrained_encoder"]
    assert monitor.stages == ["downloading the text encoder", None]
    with pytest.raises(JobFailure, match="FITD_TEXT_ENCODER") as failure:
        local.train(preprocessing={"text": "pretrained"})
    assert failure.value.code == "no_pretrained_encoder"


def from_a_file(graph, path):
    path.write_bytes((vectors := graph.initializer[0]).raw_data)
    vectors.ClearField("raw_data")
    vectors.data_location = TensorProto.EXTERNAL
    vectors.external_data.add(key="location", value=path.name)


def constant_from_a_file(graph, path):
    from_a_file(graph, path)
    graph.node.insert(0, helper.make_node("Constant", [], ["vectors"], value=graph.initializer.pop()))


GRAPH_CHANGES = {
    "weights in a file": from_a_file,
    "a constant in a file": constant_from_a_file,
    "another domain": lambda graph, _: setattr(graph.node[0], "domain", "com.microsoft"),
    "a loop": lambda graph, _: graph.node.append(helper.make_node("Loop", [], [], body=toy_graph().graph)),
}


def test_an_uploaded_graph_must_be_arithmetic_and_true_to_its_hash(toy_encoder, local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole, graph = local.train(split=SPLIT).outcome.model, Attachment.of(toy_graph().SerializeToString())

    def with_graph(content, digest):
        with zipfile.ZipFile(io.BytesIO(whole)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
            for name in old.namelist():
                member = (
                    content if graph.sha256 in name else old.read(name).replace(graph.sha256.encode(), digest.encode())
                )
                new.writestr(name.replace(graph.sha256, digest), member)
        return file.getvalue()

    (harmless := toy_graph()).doc_string = "changed"
    harmless = Attachment.of(harmless.SerializeToString())
    assert archive.load_foreign(with_graph(harmless.content, harmless.sha256)).encoder.networks[0].graph is harmless
    refused = [(harmless.content, graph.sha256), (b"no graph", Attachment.of(b"no graph").sha256)]
    for name, change in GRAPH_CHANGES.items():
        change((changed := toy_graph()).graph, tmp_path / "vectors")
        content = changed.SerializeToString()
        assert not is_plain(content), name
        refused.append((content, Attachment.of(content).sha256))
    for content, digest in refused:
        with pytest.raises(InvalidInput, match="not a fitd model"):
            archive.load_foreign(with_graph(content, digest))


def test_an_encoder_is_stored_once_and_goes_with_its_last_model(toy_encoder, local, db):
    def store(content):
        with archives.staged(db, content) as blob:
            return write(db, models.create, blob, SUMMARY, created_by=None)

    def stored_bytes():
        collect(db)
        return sum(read(db, lambda connection: connection.scalars(select(tables.blobs.c.size)).all()))

    made = [local.train(split=SPLIT, seed=seed, preprocessing={"text": "pretrained"}).outcome.model for seed in (1, 2)]
    first, second = map(store, made)
    assert stored_bytes() < 1.1 * len(made[0])
    write(db, models.delete, first, LOCAL)
    assert stored_bytes() > 0.9 * len(made[1])
    assert read(db, models.archive, second) == made[1]
    write(db, models.delete, second, LOCAL)
    assert stored_bytes() == 0


def test_a_service_serves_text_in_every_protocol_and_takes_its_own_export(toy_encoder, tmp_path):
    with Service(tmp_path, "--workers", "1") as service:
        dataset = service.upload(
            [{"remark": text, "y": y} for text, y in zip(TEXTS, named(TOPIC).tolist(), strict=True)]
        )
        job, (texts, topics) = service.train(dataset, "y"), remarks(8, seed=1, synonyms=2000)
        path, expected = f"/v1/models/{job['model']}", named(topics).tolist()
        answer = service.predict(job, rows := [{"remark": text} for text in texts])
        assert answer["predictions"] == expected
        (reason,) = service.predict(job, rows[:1], explain=1)["explanations"][0]["contributions"]
        assert (reason["feature"], reason["contribution"] > 0.5) == ("remark", True)
        tensor = {"name": "remark", "datatype": "BYTES", "shape": [8], "data": texts}
        inferred = reply(service.http.post(f"/v2/models/{job['model']}/infer", json={"inputs": [tensor]}))
        assert inferred["outputs"][0]["data"] == expected
        invoked = service.http.post(f"/endpoints/{job['model']}/invocations", json={"dataframe_records": rows})
        assert reply(invoked)["predictions"] == expected

        exported = service.http.get(f"{path}/export", params={"format": "fitd"}).content
        assert len(list(service.data_dir.glob(f"cache/*/{dataset['id']}.*"))) > 0
        for gone in (path, f"/v1/datasets/{dataset['id']}"):
            assert service.http.delete(gone).is_success
        assert not list(service.data_dir.glob("cache/*/ds_*"))
        copy = reply(service.http.post("/v1/models", files={"file": ("m.fitd", exported)}), 201)
        assert service.predict({"model": copy["id"]}, rows)["probabilities"] == answer["probabilities"]
        assert not any("onnxruntime" in one.path for one in service.processes()[0].memory_maps())


def test_the_default_encoder_agrees_with_transformers(monkeypatch, tmp_path):
    network = needs_encoder(monkeypatch, "english")
    from transformers import AutoModel, AutoTokenizer

    texts = ["Where is my card?", "", "The transfer that I made on Monday has not arrived. " * 40]
    original = fetch("english", nullcontext, nullcontext)[1]
    tokenizer, model = AutoTokenizer.from_pretrained(original), AutoModel.from_pretrained(original)
    tokens = [tokenizer(text, truncation=True, max_length=256, return_tensors="pt") for text in texts]
    expected = np.array([model(**one).last_hidden_state[0].mean(0).detach().numpy() for one in tokens])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert (sentences.embed(network, texts) * expected).sum(axis=1).min() > 0.97

    on_device = encoders.JobEncoders(tmp_path / "table", "cpu:0")  # Any name but "cpu" takes a GPU's path.
    on_device.monitor = Unwatched()
    np.testing.assert_allclose(sentences.embed(on_device.get("english", required=True), texts), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "recipe"),
    [
        (
            "My neighbour Krzysztof says that the parcel was left outside in the rain again, which is annoying",
            "english",
        ),
        ("Mijn buurman zegt dat het pakket weer buiten in de regen is achtergelaten, wat vervelend is", "multilingual"),
        ("Il mio vicino dice che il pacco è stato lasciato di nuovo fuori sotto la pioggia", "multilingual"),
        ("荷物がまた雨の中に置かれていました", "multilingual"),
    ],
)
def test_the_language_chooses_the_encoder(monkeypatch, text, recipe):
    english = needs_encoder(monkeypatch, "english")

    class Named:
        def get(self, recipe, required):
            return english.model_copy(update={"name": recipe})

    assert sentences.choose([text] * 5, Named(), required=False).name == recipe
