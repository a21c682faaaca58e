"""Pictures on their way to a model: folders, Pillow's images, zips and files in cells, in every protocol."""

import csv
import io
from base64 import b64encode
from zipfile import ZipFile

import numpy as np
import pytest
import tritonclient.http as triton
from PIL import Image

from fitd.client.pictures import folder_form
from fitd.errors import InvalidInput
from tests.data.files import filled, picture, zipped
from tests.service import problem, reply

RED, BLUE = picture(filled([200, 30, 30], 300, 400, 3), "JPEG"), picture(filled([30, 30, 200], 90, 50, 3))
PIXELS = {"model": {"type": "logistic_regression"}, "hyperparameters": {"epochs": 30, "learning_rate": 0.001}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("pictures") / "colours", np.random.default_rng(0)
    for label, colour in {"red": [200, 30, 30], "blue": [30, 30, 200]}.items():
        (folder / label).mkdir(parents=True)
        for at in range(12):
            pixels = filled(colour + random.integers(-25, 25, 3), 150, 200, 3)
            (folder / label / f"{at}.png").write_bytes(picture(pixels))
    (folder / "notes.txt").write_text("private")
    return folder


@pytest.fixture(scope="module")
def job(client, folder):
    return client.train(folder, "label", **PIXELS)


def test_a_folder_is_a_dataset_whose_pixel_model_is_small(client, job, folder):
    dataset = client.datasets.get(job.spec["dataset"])
    assert (dataset.rows, dataset.columns[0].shape) == (24, [150, 200, 3])
    assert any("notes.txt" in note.message for note in dataset.notes)
    assert client.models.get(job.model).features[0].shape == [48, 64, 3]
    assert client.evaluate(job, dataset).accuracy == 1
    assert client.evaluate(job, folder).rows == 24


def test_only_pictures_leave_the_machine_and_links_do_not_loop(tmp_path, folder):
    (tmp_path / "red").symlink_to(folder / "red")
    (tmp_path / "again").symlink_to(tmp_path)
    (tmp_path / ".hidden.png").write_bytes(BLUE)
    (tmp_path / "keys.txt").write_text("secret")
    with folder_form(tmp_path, {}) as form, ZipFile(form.file) as archive:
        assert archive.namelist() == ["keys.txt", *(f"red/{at}.png" for at in range(12))]
        assert archive.read("keys.txt") == b""


def test_a_folder_without_pictures_is_refused(client, tmp_path):
    (tmp_path / "table.csv").write_text("a\n1\n")
    with pytest.raises(InvalidInput, match="holds no pictures"):
        client.upload(tmp_path)


def test_a_bare_name_is_a_dataset_first_and_then_a_folder(client, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    assert client.train("colours", "label", **PIXELS).status == "succeeded"
    named = client.upload(folder, name="colours")
    assert client.train("colours", "label", **PIXELS).spec["dataset"] == named.id


def test_pillows_images_are_predicted(client, job):
    red, blue = (Image.open(io.BytesIO(one)) for one in (RED, BLUE))
    assert client.predict(job, red).predictions.tolist() == ["red"]
    others = [blue, red.convert("CMYK"), blue.convert("P"), red.convert("YCbCr")]
    assert client.predict(job, others).predictions.tolist() == ["blue", "red", "blue", "red"]
    assert client.predict(job, [{"image": blue}, {"image": red}]).predictions.tolist() == ["blue", "red"]
    assert client.predict(job, np.asarray(red)[None]).predictions.tolist() == ["red"]


def test_a_scored_zip_names_its_files_in_its_own_order(fitd, job):
    content = zipped({"z.jpg": RED, "10.png": BLUE, "readme.txt": "", "in/2.jpg": RED})
    expected = [("z.jpg", "red"), ("10.png", "blue"), ("in/2.jpg", "red")]

    def score(**query):
        return fitd.http.post(f"/v1/models/{job.model}/predict", files={"file": ("new.zip", content)}, params=query)

    answer = reply(score())
    assert list(zip(answer["files"], answer["predictions"], strict=True)) == expected
    for keep in ("", "file", "*"):
        header, *rows = csv.reader(io.StringIO(score(format="csv", keep=keep).text.removeprefix("\ufeff")))
        assert (header[0], header.count("file")) == ("file", 1)
        assert [(row[0], row[header.index("prediction")]) for row in rows] == expected


def test_a_scored_folder_names_its_files(client, fitd, job, folder):
    frame = client.predict(job, folder).to_frame()
    assert frame.file[:2].tolist() == ["blue/0.png", "blue/1.png"]
    assert frame.file.str.split("/").str[0].tolist() == frame.prediction.tolist()
    assert fitd.run("predict", job.model, folder).stdout.splitlines()[1].startswith("blue/0.png,blue,")


def test_the_command_trains_on_a_folder(fitd, folder):
    done = fitd.run("train", folder, "--model", "logistic_regression", "--set", "hyperparameters.epochs=2")
    assert done.returncode == 0, done.stderr


def test_every_protocol_takes_picture_files(fitd, client, job):
    cells = [b64encode(one).decode() for one in (RED, BLUE)]
    expected = client.predict(job, io.BytesIO(zipped({"1.jpg": RED, "2.png": BLUE}))).probabilities

    def probabilities(path, body):
        return reply(fitd.http.post(path, json=body))["probabilities"]

    mlflow = f"/endpoints/{job.model}/invocations"
    found = [
        probabilities(f"/v1/models/{job.model}/predict", {"rows": [{"image": cell} for cell in cells]}),
        probabilities(mlflow, {"dataframe_split": {"columns": ["image"], "data": [[cell] for cell in cells]}}),
        probabilities(mlflow, {"instances": cells}),
        probabilities(mlflow, {"inputs": {"image": cells}}),
    ]
    with triton.InferenceServerClient(f"127.0.0.1:{fitd.port}") as server:
        for values, shape, is_binary in [([RED, BLUE], [2], True), ([RED, BLUE], [2, 1], True), (cells, [2], False)]:
            tensor = triton.InferInput("image", shape, "BYTES")
            tensor.set_data_from_numpy(np.array(values, object).reshape(shape), binary_data=is_binary)
            found.append(server.infer(job.model, [tensor]).as_numpy("probabilities"))
    table = "image\n" + "\n".join(cells)
    found.append(client.predict(job, io.BytesIO(table.encode())).probabilities)
    np.testing.assert_allclose(found, [expected] * len(found), rtol=1e-5)
    assert "row 1" in problem(fitd.post_rows({"model": job.model}, [{"image": cells[0][:500]}]))
