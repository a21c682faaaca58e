"""Free text, as the scores that a linear model of it gives to the target."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from safetensors import numpy as safetensors

from fitd.columns import Array, Coded, Columns, coded
from fitd.data.inference.prose import are_names
from fitd.encoding.base import FitOptions, OnnxBlock, TrainingColumn, UnusualInputs, Writer
from fitd.encoding.onnx_graph import Graph
from fitd.encoding.supervised.folds import labels_of
from fitd.encoding.supervised.scores import Scores
from fitd.encoding.text import learning, ngrams, sentences
from fitd.encoding.text.learning import Learned
from fitd.errors import InvalidInput, quoted
from fitd.pretrained.attachment import Attachment
from fitd.pretrained.network import Network
from fitd.specs.base import Notice
from fitd.specs.dataset import LISTED_TEXT, ColumnSchema
from fitd.specs.job import JobSpec
from fitd.specs.warnings import warning

_TEXTS_AT_ONCE = 4096


class _TextWriter:
    def __init__(self, placed: Sequence[tuple[int, "Text"]], clip: float | None) -> None:
        self.placed = placed

    def write(self, columns: Columns, x: Array, unusual: UnusualInputs | None) -> None:
        for start, one in self.placed:
            texts, which = _distinct(column := coded(columns[one.name]))
            x[:, start : start + one.width] = one.scores(texts)[which]
            if unusual is not None and (column.codes < 0).any():
                unusual.missing.add(one.name)

    def to_onnx(self, graph: Graph, schemas: Mapping[str, ColumnSchema]) -> Iterator[OnnxBlock]:
        message = (
            f"This model reads {quoted(self.placed[0][1].name)} as text, which ONNX's standard operators cannot cut "
            "into n-grams or tokens; export it with format=fitd."
        )
        raise InvalidInput(message, code="not_exportable", loc=["format"])


def _distinct(column: Coded) -> tuple[list[str], Array]:
    """The texts that occur, with "" for a missing one, and each row's place among them."""
    codes, which = np.unique(column.codes, return_inverse=True)
    return [str(column.levels[code]) if code >= 0 else "" for code in codes.tolist()], which


class Text(Scores):
    writer: ClassVar[type[Writer]] = _TextWriter
    options = ("text",)
    work_per_row = 300_000_000  # for the longest text

    kind: Literal["text"] = "text"
    spelled: int = Field(ge=0, le=ngrams.MOST_CHARACTERS)  # how many of a text's characters give character n-grams
    weights: Attachment  # safetensors: "bias"; with n-grams "keys", "idf" and "ngrams"; with a network "embeddings"
    commonest: str | None  # None if even that one is rare

    @classmethod
    def takes(cls, schema: ColumnSchema, spec: JobSpec) -> bool:
        return schema.type == "text" and spec.preprocessing.reads_text and schema.name not in (spec.types or {})

    @classmethod
    def fit(cls, column: TrainingColumn, options: FitOptions) -> list[Self]:
        distinct, which = _distinct(coded(column.values()))
        labels, mode = labels_of(target := column.target), options.preprocessing.text
        texts, must_embed = [distinct[at] for at in which.tolist()], mode in ("pretrained", "both")

        def learn(rows: Array, network: Network | None) -> tuple[Learned, Array]:
            some = [texts[row] for row in rows.tolist()]
            embeddings = None if network is None else sentences.embed(network, some)
            for_ngrams = None if mode == "pretrained" else some
            return learning.learn(
                for_ngrams, embeddings, labels[rows], target.fold[rows], options.cores, must_embed=must_embed
            )

        network = None
        if must_embed or (mode == "auto" and not are_names(distinct)):
            assert options.encoders is not None
            network = sentences.choose(distinct, options.encoders, required=must_embed)
        trial = learning.trial_rows(texts) if network and not must_embed else None
        if trial is not None and learn(trial, network)[0].embedding_weight is None:
            network = None
        learned, scores = learn(rows := learning.rows_to_learn_from(texts, labels.outputs), network)

        ((commonest, count),) = Counter(texts).most_common(1)
        is_common = count >= cls.EXAMPLE_ROWS and 0 < len(commonest) <= LISTED_TEXT
        encoding = cls(
            name=column.name,
            outputs=labels.outputs,
            spelled=learned.spelled,
            weights=_attached(learned),
            network=None if learned.embedding_weight is None else network,
            commonest=commonest if is_common else None,
        )
        inputs, unused = np.empty((len(texts), labels.outputs), np.float32), np.setdiff1d(range(len(texts)), rows)
        inputs[rows] = scores
        for start in range(0, len(unused), _TEXTS_AT_ONCE):
            options.cores.poll()
            block = unused[start : start + _TEXTS_AT_ONCE]
            inputs[block] = encoding.scores([texts[row] for row in block.tolist()])
        column.held_out(encoding, inputs)
        return [encoding]

    @cached_property
    def _tensors(self) -> dict[str, Array]:
        tensors = safetensors.load(self.weights.content)
        return {name: one if name == "keys" else one.astype(np.float32) for name, one in tensors.items()}

    def scores(self, texts: Sequence[str]) -> Array:
        """[texts, outputs]. No bit of a text's scores depends on the other texts."""
        tensors = self._tensors
        scores = np.tile(tensors["bias"], (len(texts), 1))
        if "ngrams" in tensors and texts:
            vocabulary, blocks = ngrams.Vocabulary(tensors["keys"], tensors["idf"]), ngrams.count(texts, self.spelled)
            scores += np.vstack([vocabulary.matrix(block) @ tensors["ngrams"] for block in blocks])
        if self.network is not None:
            scores += (sentences.embed(self.network, texts)[:, None] @ tensors["embeddings"])[:, 0]
        return scores

    @property
    def attachments(self) -> list[Attachment]:
        return [self.weights, *super().attachments]

    @property
    def nonlinearity(self) -> str:
        return f"reads {quoted(self.name)} as text"

    def example(self, schema: ColumnSchema) -> Any:
        return self.commonest or "any text"

    def check(self, schema: ColumnSchema) -> bool:
        tensors, shapes = self._tensors, dict[str, tuple[int, ...]](bias=(self.outputs,))
        if (keys := tensors.get("keys")) is not None:
            shapes |= {"keys": (keys.size,), "idf": (keys.size,), "ngrams": (keys.size, self.outputs)}
            if keys.dtype != np.uint32 or not keys.size or not (tensors["idf"] > 0).all():
                return False
        if self.network is not None:
            shapes["embeddings"] = self.network.width, self.outputs
        is_whole = shapes == {name: one.shape for name, one in tensors.items()}
        is_finite = all(np.isfinite(one).all() for one in tensors.values())
        return schema.type == "text" and is_whole and is_finite and all(map(sentences.check, self.networks))

    def missing_inputs(self) -> list[float]:
        return [float(score) for score in self.scores([""])[0]]

    def warnings(self) -> list[Notice]:
        message = f"On held-out rows the text in {quoted(self.name)} tells nothing of the target; you can exclude it."
        return [warning("text_left_out", message, self.name)] if self._tensors.keys() == {"bias"} else []


def _attached(learned: Learned) -> Attachment:
    tensors = {"bias": learned.bias, "ngrams": learned.ngram_weight, "embeddings": learned.embedding_weight}
    stored = {name: np.ascontiguousarray(one, np.float32) for name, one in tensors.items() if one is not None}
    if learned.vocabulary is not None:
        stored |= {"keys": learned.vocabulary.keys, "idf": learned.vocabulary.idf}
    return Attachment.of(safetensors.save(stored))
