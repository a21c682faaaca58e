"""Requests that are answered together get what each would get alone, to the last bit."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import pytest

from fitd.errors import InvalidInput
from fitd.model.trained import TrainedModel
from fitd.specs.model import DecisionOptions
from fitd.store.resources.logs import ActiveLog
from fitd_app.prediction import batching, predict
from fitd_app.prediction.batching import MAX_WORK, Batcher
from fitd_app.prediction.cache import LoadedModel
from fitd_app.prediction.predict import answer_inline
from fitd_app.protocols.native import NativeProtocol
from fitd_app.watching.recorder import Recorder, Watch
from tests.api.samples import houses
from tests.in_process import Local

RANDOM = np.random.default_rng(0)
FEATURES = {
    "x": RANDOM.normal(size=200).tolist(),
    "gappy": [None if at % 7 == 0 else at / 3 for at in range(200)],
    "word": RANDOM.choice(["a", "b", "c"], 200).tolist(),
    "day": [str(np.datetime64("2022-01-01") + 3 * at) for at in range(200)],
}
ROWS = [dict(zip(FEATURES, cells, strict=True)) for cells in zip(*FEATURES.values(), strict=True)][:90]
TARGETS = {
    "amount": RANDOM.uniform(1, 9, 200),
    "two": np.arange(200) % 2 == 0,
    "ten": [f"c{at % 10}" for at in range(200)],
}
LAYERS = [{"units": 67, "activation": "gelu"}, {"units": 64}, {"units": 9, "activation": "tanh"}]
BRIEFLY = {"hyperparameters": {"epochs": 2}}
PLAIN = NativeProtocol(DecisionOptions())
RECORDER = Recorder()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    local = Local.of(tmp_path_factory.mktemp("batching"), **FEATURES, **TARGETS)

    def load(target, work=1, **spec):
        return LoadedModel(f"m_{target}", local.train(target, features=list(FEATURES), **spec).model, 1, work, 1, 1, 99)

    return load


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, predict = [], TrainedModel.predict

    def counting(model, columns, **options):
        if options.get("apart"):
            sizes.append(len(columns["x"]))
        return predict(model, columns, **options)

    monkeypatch.setattr(TrainedModel, "predict", counting)
    return sizes


def watch(loaded, log=None):
    return Watch(loaded.id, log, RECORDER)


def body(*rows):
    return orjson.dumps({"rows": rows})


def assert_as_if_alone(requests):
    def alone(loaded, protocol, content):
        try:
            return answer_inline(watch(loaded), loaded, protocol, content)
        except InvalidInput as error:
            return str(error)

    async def at_once():
        batcher = Batcher()
        return await asyncio.gather(*(batcher.answer(watch(one[0]), *one) for one in requests), return_exceptions=True)

    replies = [str(one) if isinstance(one, InvalidInput) else one for one in asyncio.run(at_once())]
    assert replies == [alone(*one) for one in requests]
    return replies


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("model", [{"type": "mlp", "layers": LAYERS}, {"type": "auto", "ensemble": 9}])
def test_no_bit_of_an_answer_depends_on_the_others(load, batch_sizes, target, model):
    loaded = load(target, model=model, **BRIEFLY)
    protocol = NativeProtocol(DecisionOptions(interval=0.5 if target == "amount" else None))
    for count in (2, 7, len(ROWS)):
        assert_as_if_alone([(loaded, protocol, body(row)) for row in ROWS[:count]])
    assert batch_sizes == [2, 7, len(ROWS)]


@pytest.mark.parametrize(
    "odd",
    [
        body(ROWS[0] | {"x": "seven"}),
        body(ROWS[0] | {"word": "new"}),
        body(ROWS[0] | {"x": 1e300}),
        body(*ROWS[:2]),
        body(),
        body({}),
        b"{",
    ],
    ids=range(7),
)
def test_errors_and_warnings_stay_with_their_request(load, odd):
    loaded = load("two", model={"type": "logistic_regression"})
    first, _, last = assert_as_if_alone([(loaded, PLAIN, one) for one in (body(ROWS[1]), odd, body(ROWS[2]))])
    assert orjson.loads(first[0])["warnings"] == orjson.loads(last[0])["warnings"] == []


def test_each_row_passes_the_one_call_once_under_the_log_that_keeps_it(load, monkeypatch):
    loaded, calls, real = load("two", model={"type": "logistic_regression"}), [], predict.predict

    def counting(watched, loaded, columns, *options, **named):
        calls.append((watched.log, len(columns["x"])))
        return real(watched, loaded, columns, *options, **named)

    for module in (batching, predict):
        monkeypatch.setattr(module, "predict", counting)
    warned, live = body(ROWS[0] | {"word": "new"}), ActiveLog("log_1", "id")
    requests = [(live, body(ROWS[1])), (live, warned), (None, body(ROWS[2])), (live, body(*ROWS[:5]))]

    async def at_once():
        batcher = Batcher()
        await asyncio.gather(*(batcher.answer(watch(loaded, log), loaded, PLAIN, content) for log, content in requests))

    asyncio.run(at_once())
    assert calls == [(live, 2), (None, 1), (live, 5)]


def test_models_and_options_are_kept_apart_and_a_batch_is_bounded(load, batch_sizes):
    small = load("two", model={"type": "logistic_regression"})
    large = load("amount", work=MAX_WORK / 3, model={"type": "linear_regression"})
    kinds = [(small, PLAIN), (small, NativeProtocol(DecisionOptions(threshold=0.99))), (large, PLAIN)]
    assert_as_if_alone([(*kind, body(row)) for row in ROWS[:5] for kind in kinds])
    assert batch_sizes == [5, 5, 3, 2]


@pytest.mark.parametrize("leaving", [1, 3])
def test_requests_that_are_cancelled_take_nothing_from_the_others(load, leaving):
    loaded, bodies = load("two", model={"type": "logistic_regression"}), [body(row) for row in ROWS[:4]]

    async def at_once():
        batcher = Batcher()
        tasks = [asyncio.create_task(batcher.answer(watch(loaded), loaded, PLAIN, one)) for one in bodies[:3]]
        await asyncio.sleep(0)  # They have joined a batch.
        assert all(task.cancel() for task in tasks[:leaving])
        return await asyncio.gather(*tasks[leaving:], batcher.answer(watch(loaded), loaded, PLAIN, bodies[3]))

    assert asyncio.run(at_once()) == [answer_inline(watch(loaded), loaded, PLAIN, one) for one in bodies[leaving:]]


def test_concurrent_clients_each_get_their_own_answer(api, classifier):
    rows = houses()[:64]
    expected = [api.post_rows(classifier, [row]).content for row in rows]
    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(lambda row: api.post_rows(classifier, [row]).content, rows)) == expected
    assert len(set(expected)) > 32
