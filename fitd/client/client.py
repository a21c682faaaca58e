"""`fitd.Client`."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, Self

from fitd.client import resources, reviewing, uploading
from fitd.client.connection import Connection, new_key, path
from fitd.client.files import PathOrFile, atomic_output, file_form, option_fields
from fitd.client.frames import Frame, Library, frame_of_rows
from fitd.client.replies import Dataset, Job, Model, Svg, Sweep
from fitd.client.resources import ModelRef, model_ref, ref_of
from fitd.client.specs import with_column_names
from fitd.client.uploading import is_file, is_rows
from fitd.client.watching import Watching
from fitd.errors import InvalidInput
from fitd.specs.history import Epoch, Trace, TraceStep
from fitd.specs.housekeeping import Pruned
from fitd.specs.model import Coefficient, FeatureImportance, Weights
from fitd.specs.review import Evaluated, HeldOutPart, Plot
from fitd.specs.sweep import Search

if TYPE_CHECKING:
    from fitd.client.predicting import PredictionResult

TableFormat = Literal["csv", "parquet"]
ExportFormat = Literal["onnx", "safetensors", "npz", "keras", "fitd"]


class Client(Watching):
    """A fitd service. `url` and `token` default to `FITD_URL` and `FITD_TOKEN`. Threads may share one.

    `frames` is the library of the tables that come back. Polars must be installed separately.
    `timeout` bounds each wait for an answer, and requests are repeated through an outage of `retry_seconds`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        frames: Library = "pandas",
        timeout: float = 600,
        retry_seconds: float = 20,
    ) -> None:
        self._connection = Connection(url, token, timeout=timeout, retry_seconds=retry_seconds)
        self._frames = frames
        self._recreate = partial(
            Client, self._connection.url, token, frames=frames, timeout=timeout, retry_seconds=retry_seconds
        )
        self.url = self._connection.url
        self.datasets = resources.Datasets(self._connection)
        self.jobs = resources.Jobs(self._connection)
        self.sweeps = resources.Sweeps(self._connection)
        self.models = resources.Models(self._connection)
        self.aliases = resources.Aliases(self._connection)

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __reduce__(self) -> tuple[Callable[[], "Client"], tuple[()]]:
        """For scikit-learn's worker processes. A token from the environment stays out of the copy."""
        return self._recreate, ()

    def __deepcopy__(self, _: object) -> Self:
        """Clones of an estimator share their connections."""
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the open connections."""
        self._connection.close()

    def get(self, route: str, **query: Any) -> Any:
        """The JSON of any route, such as `/v1/workers`."""
        if not route.startswith("/") or route.startswith("//"):  # A whole URL would take the token elsewhere.
            raise InvalidInput("A route starts with one slash, as /v1/workers does.")
        return self._connection.get(route, **query)

    def upload(
        self, data: Any, y: Any = None, *, name: str | None = None, replace: bool = False, **options: Any
    ) -> Dataset:
        """Make a dataset of a file, a folder of pictures, a frame, an array, a dict of columns or a list of dicts.

        `y` adds target columns. `options` override what is detected, such as `types={"zip": "category"}`.
        """
        return uploading.upload(self._connection, data, y, name, replace, options)[0]

    def append(self, dataset: str | Dataset, data: Any, y: Any = None, **options: Any) -> Dataset:
        """Make the next version, with more rows. They are given as to `upload`, and read with the dataset's types."""
        return uploading.append(self._connection, dataset, data, y, options)

    def download(self, dataset: str | Dataset, to: PathOrFile, format: TableFormat | None = None) -> None:
        """Write a whole table to a file. The format is Parquet if the name ends so, and else CSV."""
        format = format or ("parquet" if str(getattr(to, "name", to)).lower().endswith(".parquet") else "csv")
        with atomic_output(to) as file:
            self._connection.send("GET", path("datasets", ref_of(dataset), "rows"), query={"format": format}, into=file)

    def rows(self, dataset: str | Dataset) -> Frame:
        """A whole table, typed as fitd read it."""
        self.download(dataset, content := io.BytesIO(), "parquet")
        content.seek(0)
        return import_module(self._frames).read_parquet(content)

    def prune(self, older_than: str, *, dry_run: bool = False) -> Pruned:
        """Delete what is older than, say, `30d`, and that no alias, alias history or unfinished job needs."""
        reply = self._connection.send("POST", path("prune"), {"older_than": older_than, "dry_run": dry_run})
        return Pruned.model_validate_json(reply.content)

    def train(self, data: Any, target: Any, *, progress: bool | None = None, **spec: Any) -> Job:
        """Train, and return the job once it has succeeded; else raise `JobFailed`. Ctrl-C cancels it.

        `data` is a dataset, its name or id, or what `upload` takes. `target` is a column's name, a list of names,
        or the values themselves. The keywords are the fields of a job spec.
        """
        with uploading.training_data(self._connection, data, target) as training_data:
            ended = resources.submit_and_wait(self.jobs, with_column_names(spec) | training_data, progress)
            return resources.require_success(ended)

    def sweep(
        self,
        data: Any,
        target: Any,
        space: Mapping[str, Any],
        *,
        search: Search | None = None,
        max_trials: int | None = None,
        metric: str | None = None,
        prune: bool | None = None,
        progress: bool | None = None,
        **base: Any,
    ) -> Sweep:
        """As `train`, for each trial. `space` maps dotted paths to ranges or to lists of choices."""
        space = {name: one if isinstance(one, Mapping) else {"choice": one} for name, one in space.items()}
        given = {"search": search, "max_trials": max_trials, "metric": metric, "prune": prune}
        spec: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        with uploading.training_data(self._connection, data, target) as training_data:
            spec |= {"base": with_column_names(base) | training_data, "space": space}
            return resources.require_success(resources.submit_and_wait(self.sweeps, spec, progress))

    def history(self, job: str | Job) -> Frame:
        """A row for each epoch: `epoch`, `train_loss`, `validation_loss`, `learning_rate` and `seconds`."""
        epochs = self.get(path("jobs", ref_of(job), "history"))["epochs"]
        return frame_of_rows(epochs, Epoch.model_fields, self._frames)

    def trace(self, job: str | Job) -> list[TraceStep]:
        """The loss, gradients and parameters of the first `trace_steps` updates."""
        return Trace.model_validate(self.get(path("jobs", ref_of(job), "trace"))).steps

    def plot(
        self, job: str | Job, plot: Plot = "loss", to: PathOrFile | None = None, *, features: str | Sequence[str] = ()
    ) -> Svg:
        """A picture as SVG text, which a notebook draws. It is also written to `to`. `features` choose its axes."""
        route = path("jobs", ref_of(job), "plots", f"{plot}.svg")
        return Svg(self._download(route, to, feature=reviewing.names(features) or None).decode())

    def held_out(
        self,
        job: str | Job,
        part: HeldOutPart | None = None,
        *,
        worst: int | None = None,
        keep: str | Sequence[str] = (),
    ) -> Frame:
        """The rows that scored a job: `row`, `actual`, `prediction`, any probabilities, and the columns in `keep`.

        `row` counts from 0, and `worst` gives only so many, worst first.
        """
        query = {
            "part": part,
            "limit": worst,
            "sort": None if worst is None else "error",
            "keep": reviewing.one_line(keep),
        }
        return reviewing.held_out_frame(self.get(path("jobs", ref_of(job), "predictions"), **query), self._frames)

    def predict(
        self,
        model: ModelRef,
        data: Any,
        *,
        threshold: float | None = None,
        interval: float | None = None,
        explain: int | None = None,
        chunk_rows: int | None = None,
        **options: Any,
    ) -> "PredictionResult":
        """Predict for anything that `upload` takes, or for a PIL image or a list of them.

        Columns bind by name, and those of an array by position.
        `explain` adds so many reasons for each row, and `options` tell how to read a file.
        """
        from fitd.client.pictures import images_in
        from fitd.client.predicting import ChunkedPredictor

        if chunk_rows is not None and chunk_rows < 1:
            raise InvalidInput(f"`chunk_rows` must be at least 1, not {chunk_rows}.")
        query = {"threshold": threshold, "interval": interval, "explain": explain}
        chunk_rows = chunk_rows or (reviewing.EXPLAINED_ROWS if explain else None)
        predictor = ChunkedPredictor(self._connection, query, chunk_rows, self._frames)
        if is_file(data):
            with file_form(data, option_fields(options)) as form:
                return predictor.on_file(model_ref(model), form)
        if options:
            raise InvalidInput(f"`{next(iter(options))}` is no option for data that is not in a file.")
        if images := images_in(data):
            return predictor.on_images(model_ref(model), images)
        return (predictor.on_rows if is_rows(data) else predictor.on_table)(model_ref(model), data)

    def evaluate(
        self,
        model: ModelRef,
        dataset: Any = None,
        *,
        part: HeldOutPart | None = None,
        by: str | Sequence[str] = (),
        threshold: float | None = None,
        costs: Mapping[str, float] | None = None,
        **options: Any,
    ) -> Evaluated:
        """A model's metrics and calibration on a dataset, or else on the rows that its job held out.

        In place of a dataset it takes what `upload` takes, with `options` for reading, and does not keep it.
        `by` names columns to segment by. `costs` of a `false_negative` and a `false_positive` give `best_threshold`.
        """
        asked = {"part": part, "by": reviewing.names(by), "threshold": threshold, "costs": costs}
        with uploading.scored_data(self._connection, ref := model_ref(model), dataset, options) as scored:
            reply = self._connection.send("POST", path("models", ref, "evaluate"), {"dataset": scored, **asked})
        return Evaluated.model_validate_json(reply.content)

    def coefficients(self, model: ModelRef) -> Frame:
        """A regression's coefficients for one unit of each input, with standard errors where the fit gives them."""
        rows = self.get(path("models", model_ref(model), "coefficients"))["coefficients"]
        return frame_of_rows(rows, (one.alias or name for name, one in Coefficient.model_fields.items()), self._frames)

    def importance(self, model: ModelRef) -> Frame:
        """The features, ranked by permutation: `name`, `importance` and `std`."""
        rows = self.get(path("models", model_ref(model), "importance"))["features"]
        return frame_of_rows(rows, FeatureImportance.model_fields, self._frames)

    def weights(self, model: ModelRef) -> Weights:
        """The networks' weights, in the scaled units that they saw."""
        return Weights.model_validate(self.get(path("models", model_ref(model), "weights")))

    def export(self, model: ModelRef, format: ExportFormat = "fitd", to: PathOrFile | None = None) -> bytes:
        """A model as one file's bytes, which are also written to `to`."""
        return self._download(path("models", model_ref(model), "export"), to, format=format)

    def import_model(self, exported: PathOrFile | bytes) -> Model:
        """Take in an export of format `fitd`."""
        with file_form(io.BytesIO(exported) if isinstance(exported, bytes) else exported, {}) as form:
            return Model.model_validate_json(self._connection.send("POST", path("models"), form, key=new_key()).content)

    def _download(self, route: str, to: PathOrFile | None, **query: Any) -> bytes:
        content = self._connection.send("GET", route, query=query).content
        if to is not None:
            with atomic_output(to) as file:
                file.write(content)
        return content
