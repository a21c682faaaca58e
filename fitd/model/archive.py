"""A whole model as bytes: the stored blob and the `fitd` export.

An uncompressed zip of `model.json`, `predictor.json`, `weights.safetensors` and, for the three regressions,
`coefficients.json`. What encodings attach, such as a pretrained network, comes last, in `attachments/`.
"""

import io
import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, numpy

from fitd.encoding.scaling import all_finite, all_positive
from fitd.encoding.target import ClassTarget
from fitd.errors import FitdError, InvalidInput
from fitd.families.registry import family_of, load_predictor
from fitd.metrics.confusion import cells_fit
from fitd.model.background import Background
from fitd.model.distribution import answers_agree
from fitd.model.trained import FORMAT, Description, TrainedModel
from fitd.planning.target import MAX_CLASSES
from fitd.pretrained.attachment import FOLDER, Attachment
from fitd.specs.metrics import Scores

# zipfile raises EOFError for a cut member, OSError for an offset outside the file and RuntimeError for an encrypted
# member; the rest come of parts that disagree.
_DAMAGE = (
    BadZipFile,
    EOFError,
    OSError,
    RuntimeError,
    SafetensorError,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
)
_MEMBERS = frozenset({"model.json", "predictor.json", "weights.safetensors", "coefficients.json"})


class _Version(BaseModel):
    format: int


def dump(model: TrainedModel) -> bytes:
    structure, tensors = model.predictor.dump()
    tensors["calibration"] = model.calibration
    tensors |= model.background.tensors() if model.background else {}
    files = {  # The optional one is first, so that damage which hides the last ones cannot pass unseen.
        "coefficients.json": model.coefficients_json,
        "model.json": model.description.model_dump_json().encode(),
        "predictor.json": json.dumps(structure).encode(),
        "weights.safetensors": numpy.save({name: np.ascontiguousarray(array) for name, array in tensors.items()}),
    }
    files |= {FOLDER + digest: one.content for digest, one in sorted(_attachments(model.description).items())}
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            if content is not None:
                archive.writestr(ZipInfo(name), content)
    return buffer.getvalue()


def load(data: bytes | Path) -> TrainedModel:
    """A model that fitd stored. For a file from outside, use `load_foreign`."""
    with ZipFile(data if isinstance(data, Path) else io.BytesIO(data)) as archive:
        if any(member.compress_type != ZIP_STORED for member in archive.infolist()):
            raise BadZipFile("it is compressed")
        text = archive.read("model.json")
        if (version := _Version.model_validate_json(text).format) > FORMAT:
            raise InvalidInput(
                f"The model has format {version} and this release reads up to {FORMAT}; upgrade fitd.",
                code="newer_format",
            )
        found = (Attachment.of(archive.read(name)) for name in _within_size(archive) if name.startswith(FOLDER))
        attachments = {one.sha256: one for one in found}
        if not _MEMBERS.union(FOLDER + digest for digest in attachments).issuperset(archive.namelist()):
            raise BadZipFile("it holds other files")
        if version == 1:
            description, structure = _from_format_1(json.loads(text))
        else:
            description = Description.model_validate_json(text, context=attachments)
            structure = json.loads(archive.read("predictor.json"))
        tensors = numpy.load(archive.read("weights.safetensors"))
        coefficients = archive.read("coefficients.json") if "coefficients.json" in archive.namelist() else None
    background = Background.pop_from(tensors)
    calibration, predictor = tensors.pop("calibration"), load_predictor(structure, tensors)
    if predictor.dump()[1].keys() != tensors.keys() or _attachments(description).keys() != attachments.keys():
        raise ValueError("some tensors or attachments belong to nothing")
    return TrainedModel(description, predictor, calibration, coefficients, background)


def _attachments(description: Description) -> dict[str, Attachment]:
    return {one.sha256: one for encoding in description.encodings for one in encoding.attachments}


def _within_size(archive: ZipFile) -> list[str]:
    """The members' names, unless they overlap, as in a small file that would unpack to many large ones."""
    if sum(member.compress_size for member in archive.infolist()) > archive.start_dir:
        raise BadZipFile("its members overlap")
    return archive.namelist()


def _from_format_1(stored: dict[str, Any]) -> tuple[Description, dict[str, Any]]:
    """It held dense networks alone, and a date's parts as numbers."""
    encodings = [{**one, "kind": "date"} if {**one}.get("part") else one for one in stored["encodings"]]
    description = Description.model_validate(stored | {"format": FORMAT, "encodings": encodings})
    return description, {"kind": "dense", "activations": stored["activations"]}


def load_foreign(data: bytes | Path) -> TrainedModel:
    """An uploaded model, once it has shown that it can do all that a model is asked to."""
    try:
        model = load(data)
        if not all(_agreements(model)):
            raise ValueError("its parts disagree")
        if model.coefficients_json is not None:
            model.coefficients()
        try:
            model.predict_rows(model.info().example["rows"])
        except (FitdError, AssertionError) as error:
            raise ValueError("it refuses its own example") from error
    except _DAMAGE as error:
        message = "The file is not a fitd model, or is damaged; export it again with format=fitd."
        raise InvalidInput(message, code="not_a_model") from error
    return model


def _agreements(model: TrainedModel) -> Iterator[bool]:
    """What holds between the parts of any trained model."""
    description, target, names = model.description, model.description.target, model.spec.targets
    outputs = len(target.outputs())
    # The weights come first: their size bounds the work of the other checks.
    yield model.predictor.check(sum(one.width for one in description.encodings), outputs)
    yield all(cells_fit(scores, MAX_CLASSES) for _, scores in description.metrics or () if isinstance(scores, Scores))
    yield model.calibration.shape[1:] == (outputs,)
    yield model.background is None or model.background.check(model.encoder)
    if description.spreads is not None:
        yield len(description.spreads) == outputs and all(one.check() for one in description.spreads)
    yield description.clip is None or all_positive(description.clip)

    groups = [(name, list(group)) for name, group in groupby(description.encodings, lambda one: one.name)]
    yield [name for name, _ in groups] == [schema.name for schema in description.features]
    yield len({name for name, _ in groups if name}) == len(groups)
    for schema, (_, encodings) in zip(description.features, groups, strict=True):
        own = encodings[: len(encodings) - encodings[-1].supplements]
        yield bool(own) and all(not one.supplements and (one.derived or len(own) == 1) for one in own)
        yield all(one.check(schema) for one in encodings)

    if (exposure := description.exposure) is not None:
        yield target.head == "exp" and all(one.type == "number" for one in model.schemas if one.name == exposure.name)
    yield (exposure and exposure.name) == model.spec.exposure

    for schema in description.features:
        trained = description.trained_on.get(schema.name)
        yield not (trained and trained.magnitudes) or schema.type in ("number", "array")
        yield not trained or all(one.check(schema) for one in trained.distributions)
    is_watched = any(one.distributions for one in description.trained_on.values())
    yield answers_agree(target, description.answered) if is_watched else not description.answered
    yield description.trained_on.keys() <= {schema.name for schema in description.features}

    yield [one.name for one in model.description.targets] == names
    if isinstance(target, ClassTarget):
        count = len(target.labels)
        yield [target.name] == names and len(set(target.levels)) == len(target.levels) == count >= 2
        yield all_finite(*(label for label in (*target.labels, *target.levels) if isinstance(label, float)))
        if target.positive is None or target.threshold is None:
            yield target.head == "softmax" and target.positive is None and target.threshold is None
        else:
            yield (
                target.head in ("sigmoid", "softmax")
                and count == 2
                and target.positive in (0, 1)
                and 0 <= target.threshold <= 1
            )
    else:
        yield target.names == names and target.head == family_of(model.spec).head(model.spec)
        yield all_finite(*target.centre) and all_positive(*target.scale)
