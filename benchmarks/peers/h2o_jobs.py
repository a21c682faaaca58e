"""H2O-3 through its Python client. For each line `TYPE FILE` that it reads, it prints the times of one tiny job."""

import sys
from contextlib import redirect_stdout
from functools import cache, partial
from time import perf_counter

import h2o
from h2o.estimators import H2ODeepLearningEstimator, H2OGeneralizedLinearEstimator

MODELS = {
    "logistic_regression": partial(H2OGeneralizedLinearEstimator, family="binomial", lambda_=0),
    "mlp": partial(H2ODeepLearningEstimator, hidden=[16], epochs=20, stopping_rounds=0, variable_importances=False),
}


@cache
def frames(path: str) -> tuple[h2o.H2OFrame, h2o.H2OFrame]:
    frame = h2o.upload_file(path)
    return frame, h2o.deep_copy(frame[0, :].drop("y"), "one_row")


def job(kind: str, path: str) -> tuple[float, float]:
    """Seconds to the first prediction, and of the fit alone by the server's own clock."""
    frame, row = frames(path)
    began = perf_counter()
    model = MODELS[kind]()
    model.train(y="y", training_frame=frame)
    model.predict(row).get_frame_data()
    return perf_counter() - began, model.run_time / 1000


answers = sys.stdout
with redirect_stdout(sys.stderr):
    h2o.init(ip="127.0.0.1", max_mem_size="1G", bind_to_localhost=True, enable_assertions=False, telemetry=False)
    h2o.no_progress()
    for line in sys.stdin:
        print(*job(*line.rstrip("\n").split(" ", 1)), file=answers, flush=True)
