"""Photos are stored large and unstretched, and reach a model of raw pixels small."""

import io
from base64 import b64encode, encodebytes

import numpy as np
import pytest
from PIL import Image

from fitd.data.parsing.pictures import DEFERS_PICTURES, PictureDeferred, at_small_size
from fitd.data.parsing.requests import RowParser
from fitd.errors import InvalidInput
from tests.data.files import filled, npz, picture, zipped


def photo(height, width, seed=0):
    coarse = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def square_on(ground, height, width):
    pixels, side = filled(ground, height, width, 3), min(height, width) // 4
    pixels[height // 2 - side : height // 2 + side, width // 2 - side : width // 2 + side] = 0
    return pixels


FILES = {f"a/{at}.jpg": picture(photo(*size, at), "JPEG") for at, size in enumerate([(300, 400)] * 2 + [(1500, 1100)])}


@pytest.fixture(scope="module")
def photos(upload):
    return upload(zipped(FILES))


def pixels_of(read, schema=None):
    return read.table.read([schema or read["image"]])["image"]


def test_a_square_stays_square_on_the_ground_of_its_edge(upload):
    sizes = [(300, 400), (300, 400), (300, 400), (400, 300), (100, 900), (40, 40)]
    read = upload(zipped({f"a/{at}.png": picture(square_on([250, 200, 150], *size)) for at, size in enumerate(sizes)}))
    assert read["image"].shape == [194, 259, 3]
    for pixels in pixels_of(read):
        is_dark = pixels[..., 0] < 125
        assert is_dark.any(axis=0).sum() == pytest.approx(is_dark.any(axis=1).sum(), abs=2)
        assert pixels[0, 0].tolist() == pixels[-1, -1].tolist() == [250, 200, 150]


def test_what_was_stored_earlier_still_stretches(upload):
    earlier = upload(zipped({"a/1.png": picture(filled(0, 8, 32, 3))}))
    earlier["image"].reading.frame = None
    is_dark = pixels_of(upload(zipped({"a/1.png": picture(square_on(255, 64, 64))}), like=earlier))[0, ..., 0] < 128
    assert (is_dark.any(axis=1).sum(), is_dark.any(axis=0).sum()) == (4, 16)


@pytest.mark.parametrize(
    ("sizes", "shape", "small"),
    [
        ([(128, 100)] * 2, [128, 100], None),
        ([(30, 40), (50, 60)], [40, 50], None),
        ([(90, 110), (110, 130)], [100, 120], (53, 64)),
        ([(500, 500)], [224, 224], (64, 64)),
        ([(20, 8000)], [3, 1024], (1, 64)),
    ],
)
def test_the_stored_size(upload, sizes, shape, small):
    column = upload(zipped({f"a/{at}.png": picture(filled(0, *size)) for at, size in enumerate(sizes)}))["image"]
    assert (column.shape, column.reading.small) == (shape, small)


def test_very_many_pictures_are_stored_smaller(upload, monkeypatch):
    monkeypatch.setattr("fitd.data.readers.images._STORED_BYTES", 3 * 90 * 120 * 3)
    assert upload(zipped(FILES))["image"].shape == [90, 120, 3]


def test_a_model_of_pixels_gets_the_same_from_the_dataset_a_page_an_array_and_a_file(photos, monkeypatch, upload):
    small = at_small_size(photos["image"])
    expected, parser = pixels_of(photos, small), RowParser([small])
    assert expected.shape == (3, 48, 64, 3)
    np.testing.assert_array_equal(photos.cells["image"], expected)
    np.testing.assert_array_equal(parser.parse_columns({"image": pixels_of(photos)})["image"], expected)
    np.testing.assert_array_equal(parser.parse_columns({"image": list(FILES.values())})["image"], expected)
    monkeypatch.setattr("fitd.data.readers.images.BATCH_BYTES", 1)
    np.testing.assert_array_equal(pixels_of(upload(zipped(FILES)), small), expected)


def test_an_earlier_model_reads_a_dataset_of_large_pictures(photos, upload):
    earlier = upload(zipped(FILES), image_size=[24, 32])
    stretching = earlier["image"].with_reading(frame=None)
    assert np.abs(pixels_of(photos, stretching).astype(int) - pixels_of(earlier))[:2].max() <= 4


@pytest.mark.parametrize(
    "spell",
    [
        lambda content: b64encode(content).decode(),
        lambda content: b64encode(content).decode().rstrip("="),
        lambda content: encodebytes(content).decode(),
        lambda content: f"data:image/jpeg;base64,{b64encode(content).decode()}",
    ],
)
def test_a_cell_may_hold_a_picture_file(photos, spell):
    first, *_, last = map(spell, FILES.values())
    found = RowParser([photos["image"]]).parse([{"image": first}, {"image": None}, last])["image"]
    np.testing.assert_array_equal(found[[0, 2]], pixels_of(photos)[[0, 2]])
    assert np.isnan(found[1]).all()


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("cat.jpg", "nor a picture file in base64"),
        ("é", "nor a picture file in base64"),
        (b64encode(FILES["a/0.jpg"][:900]).decode(), "damaged or cut short"),
        (b64encode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic").decode(), "HEIC"),
        (b64encode(picture(np.zeros((6000, 6000), bool))).decode(), "pixels for a picture of its size"),
        (np.full((5, 5, 3), 0.5).tolist(), "has shape"),
        (np.ones((3, 5, 5)).tolist(), "has shape"),
    ],
    ids=range(7),
)
def test_a_bad_cell_is_named(photos, cell, cause):
    with pytest.raises(InvalidInput, match=f"row 1, column 'image'.*{cause}"):
        RowParser([photos["image"]]).parse([{"image": cell}])


def test_arrays_that_are_no_photos_keep_their_one_shape(upload):
    parser = RowParser([upload(npz(x=np.full((2, 4, 6), 200, np.uint8)))["x"]])
    with pytest.raises(InvalidInput, match="has shape"):
        parser.parse([np.ones((6, 4)).tolist()])
    file = io.BytesIO(picture(filled(77, 9, 9)))
    assert (parser.parse([b64encode(file.read()).decode()])["x"] == filled(77, 1, 4, 6)).all()


def test_a_caller_that_must_not_block_is_spared_pictures(photos):
    parser, before = RowParser([at_small_size(photos["image"])]), DEFERS_PICTURES.set(True)
    try:
        assert parser.parse([np.ones((48, 64, 3)).tolist()])["image"].shape == (1, 48, 64, 3)
        with pytest.raises(PictureDeferred):
            parser.parse([b64encode(FILES["a/0.jpg"]).decode()])
    finally:
        DEFERS_PICTURES.reset(before)
