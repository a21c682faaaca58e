"""The one call through which every served row passes, once, whatever its protocol and in whichever process."""

from typing import Any

from fitd.columns import Columns
from fitd.data.parsing.pictures import DEFERS_PICTURES, PictureDeferred
from fitd.encoding.base import UnusualInputs
from fitd.model.trained import Prediction
from fitd.specs.model import DecisionOptions
from fitd_app.prediction.cache import LoadedModel
from fitd_app.prediction.explaining import reasons_asked, work_per_row
from fitd_app.protocols.base import PredictionProtocol, Reply
from fitd_app.watching.blocks import Sent
from fitd_app.watching.recorder import Watch


def predict(
    watch: Watch,
    loaded: LoadedModel,
    columns: Columns,
    options: DecisionOptions,
    sent: Sent,
    *,
    unusual: UnusualInputs | None = None,
    apart: bool = False,
    threads: int = 1,
) -> Prediction:
    """`sent` is for an alias's log. The last three arguments are `TrainedModel.predict`'s."""
    prediction = loaded.model.predict(
        columns, threshold=options.threshold, interval=options.interval, unusual=unusual, apart=apart, threads=threads
    )
    if reasons := reasons_asked(options):
        prediction.explanations = loaded.model.explainer.explain(columns, prediction, reasons)
    watch.recorder.record(loaded, watch.log, columns, prediction, sent)
    return prediction


def answer_inline(watch: Watch, loaded: LoadedModel, protocol: PredictionProtocol[Any], body: bytes) -> Reply | None:
    """None if the rows are too much work for the event loop, which their bytes do not tell."""
    decoded = protocol.decode(loaded, body)
    reasons = reasons_asked(decoded.options)
    if decoded.rows * (work_per_row(loaded.model, reasons) if reasons else 1) > loaded.inline_rows:
        return None
    before = DEFERS_PICTURES.set(True)
    try:
        columns = decoded.columns()
    except PictureDeferred:
        return None
    finally:
        DEFERS_PICTURES.reset(before)
    return protocol.encode(loaded, decoded, predict(watch, loaded, columns, decoded.options, decoded.sent))
