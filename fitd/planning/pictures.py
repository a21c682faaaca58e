"""`auto` for pictures: a head on a pretrained network or, for small grey ones such as digits, the pixels."""

from fitd.data.parsing.pictures import layout_of
from fitd.encoding.picture.encoding import LEAST_SIDE, Picture
from fitd.families.sizes import columns_of, labelled_rows
from fitd.families.text import unused_options
from fitd.specs.dataset import Column, Dataset
from fitd.specs.job import JobSpec
from fitd.specs.refusals import refusal

_LEAST_SIDE = 16  # A smaller picture is as well learnt as a row of a table.
# A pretrained network sees little in small grey pictures, and is slow. Larger ones need more rows to do without it.
_DIGIT_SIDE, _SMALL_SIDE, _MANY_ROWS = 32, 64, 10_000
_LEAST_CNN_ROWS, _CNN_ROWS_SEEN = 50, 140_000  # The latter is rows × epochs.


def resolve_pictures(spec: JobSpec, dataset: Dataset, *, is_auto: bool) -> JobSpec:
    """Settles `preprocessing.pictures`. Where it stays "auto", the job takes the network if one can be had."""
    preprocessing, pictures = spec.preprocessing, list(filter(Picture.suits, columns_of(dataset, spec.features)))
    if not pictures and preprocessing.pictures == "pretrained":
        least = f"{LEAST_SIDE} × {LEAST_SIDE} pixels from 0 to 255 or from 0 to 1"
        raise refusal("preprocessing.pictures", f"no feature holds pictures of at least {least}.")
    if not pictures or preprocessing.pictures != "auto" or spec.parent is not None:
        return spec
    rows, may_choose = labelled_rows(spec, dataset), is_auto or preprocessing.embeds_pictures
    gains = spec.model.type != "cnn" and any(_is_picture(one) and not _suits_pixels(one, rows) for one in pictures)
    choice = "auto" if spec.model.type == "picture" or (may_choose and gains) else "pixels"
    return spec.changed(preprocessing=preprocessing.changed(pictures=choice))


def picture_recipe(given: JobSpec, dataset: Dataset) -> JobSpec:
    """With a model's type if the job has pictures alone and leaves all to `auto`. Else the general recipe goes on."""
    spec, rows = resolve_pictures(given, dataset, is_auto=True), labelled_rows(given, dataset)
    features = columns_of(dataset, spec.features)
    if unused_options(spec):
        return spec
    if all(Picture.takes(one, spec) for one in features):
        return spec.changed(model=spec.model.changed(type="picture"))
    is_free = given.preprocessing.pictures == "auto" and spec.effort != "quick" and rows >= _LEAST_CNN_ROWS
    if not (is_free and len(features) == 1 and _is_picture(features[0]) and _suits_pixels(features[0], rows)):
        return spec
    if spec.effort == "standard" and rows >= _MANY_ROWS:  # The cnn's own number would take several times as long.
        spec = spec.changed(hyperparameters=spec.hyperparameters.changed(epochs=max(2, _CNN_ROWS_SEEN // rows)))
    return spec.changed(model=spec.model.changed(type="cnn"))


def _is_picture(column: Column) -> bool:
    """A matrix of fractions that is not square is more often a window of a series."""
    if (layout := layout_of(column)) is None or min(layout.height, layout.width) < _LEAST_SIDE:
        return False
    return column.reading.white == 255 or not layout.is_grey or layout.height == layout.width


def _suits_pixels(column: Column, rows: int) -> bool:
    layout, most = layout_of(column), _SMALL_SIDE if rows >= _MANY_ROWS else _DIGIT_SIDE
    return layout is not None and layout.is_grey and max(layout.height, layout.width) <= most
