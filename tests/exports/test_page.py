from tests.exports.pages import check_example, examples, train_prices
from tests.exports.samples import export


def test_the_pages_examples_give_the_services_answer(fitd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = train_prices(fitd)
    for format in ("onnx", "safetensors", "npz", "keras"):
        (tmp_path / f"prices.{format}").write_bytes(export(fitd, job, format))
    assert len(examples("exports.md")) == 4
    for code in examples("exports.md"):
        check_example(code, fitd, job)
