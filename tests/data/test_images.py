import struct

import numpy as np
import pytest
from PIL import Image

from fitd.errors import InvalidInput, TooLarge, UnsupportedFile
from tests.data.files import filled, picture, zipped

DOT = picture(filled(9, 2, 2))


def test_pictures_of_every_kind_become_one_array(upload):
    upright = filled(0, 16, 8, 3)
    upright[:8] = 255
    turned = Image.Exif()
    turned[274] = 6  # Turn it clockwise to view it.
    files = {
        "pets/cat/1.png": picture(filled([10, 20, 30], 16, 8, 3)),
        "pets/cat/2.PNG": picture(filled(70, 16, 8)),
        "pets/cat/10.png": picture(filled(0, 16, 8, 4)),
        "pets/dog/deep.png": picture(np.full((16, 8), 257 * 100, np.uint16)),
        "pets/dog/large.bmp": picture(filled([200, 0, 0], 50, 70, 3), "BMP"),
        "pets/dog/turned.jpg": picture(np.rot90(upright), "JPEG", exif=turned, quality=100),
        "pets/dog/cut.jpg": b"\xff\xd8\xff",
        "pets/dog/.DS_Store": "",
        "pets/readme.txt": "",
        "__MACOSX/pets/cat/._1.png": "",
    }
    read = upload(zipped(files))
    images = read.table.read([read["image"]])["image"]
    assert (images.dtype, images.shape, read.cells["label"]) == (np.uint8, (6, 16, 8, 3), ["cat"] * 3 + ["dog"] * 3)
    assert images[:5, 0, 0].tolist() == [[10, 20, 30], [70] * 3, [255] * 3, [100] * 3, [200, 0, 0]]
    assert np.abs(images[5].astype(int) - upright).max() < 10
    assert "cut.jpg" in read.notes["damaged_pictures"]
    assert "readme.txt" in read.notes["skipped_files"]


def test_top_folders_become_the_split(upload):
    read = upload(zipped({f"data/{part}/{label}/a.png": DOT for part in ("test", "Train", "val") for label in "01"}))
    assert read.cells["split"] == ["train"] * 2 + ["validation"] * 2 + ["test"] * 2
    assert (read.cells["label"], read["split"].role, read["image"].shape) == (["0", "1"] * 3, "split", [2, 2])
    assert upload(zipped({f"data/test/{label}/b.png": DOT for label in "01"}), like=read).cells["split"] == ["test"] * 2


def test_the_size_suits_a_pretrained_network_unless_it_is_given(upload):
    content = zipped({f"{label}/a.png": picture(filled(0, 200, 400)) for label in "ab"})
    assert (upload(content)["image"].shape, upload(content)["image"].reading.small) == ([158, 317], (32, 64))
    assert upload(content, image_size=200)["image"].reading.small is None
    assert upload(content, image_size=[5, 7])["image"].shape == [5, 7]
    assert upload(zipped({"a/a.png": DOT}), like=upload(content, image_size=3))["image"].shape == [3, 3]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"1.png": DOT, "2.png": DOT}, "no labels"),
        ({"train/1.png": DOT, "test/1.png": DOT}, "no labels"),
        ({"a/1.png": "x"}, "a/1.png"),
    ],
)
def test_refusals(upload, files, cause):
    with pytest.raises(InvalidInput, match=cause):
        upload(zipped(files))


RAMP = np.linspace(0, 1, 64).reshape(8, 8)
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"


def pixels_of(read):
    return read.table.read([read["image"]])["image"].astype(int)


def tiff(values):
    if values.dtype != np.uint32:
        return picture(values, "TIFF")
    signed, unsigned = (struct.pack("<HHIH", 339, 3, 1, sample_format) for sample_format in (2, 1))
    return picture(values.view(np.int32), "TIFF").replace(signed, unsigned)


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("f4", 0, 1),
        ("f4", 0, 255),
        ("f4", -1, 1),
        ("f4", 0, 1e-4),
        ("f4", 290, 310),
        ("u2", 0, 65_535),
        (">u2", 0, 4095),
        ("u2", 29_000, 31_000),
        ("i4", 0, 255),
        ("i4", -1000, 3000),
        ("u4", 0, 4e9),
    ],
)
def test_deep_pictures_keep_their_content_and_their_brightness(upload, dtype, black, white):
    bright, dark = (tiff((black + (white - black) * share * RAMP).astype(dtype)) for share in (1, 0.2))
    read = upload(zipped({"bright/1.tif": bright, "dark/1.tif": dark}))
    np.testing.assert_allclose(pixels_of(read), [255 * RAMP, 51 * RAMP], atol=1.5)
    assert (pixels_of(upload(zipped({"dark/1.tif": dark}), like=read)) == pixels_of(read)[1]).all()


def test_a_dataset_on_another_scale_is_not_read_for_a_model(upload):
    cold, warm = (upload(zipped({"a/1.tif": tiff((low + 20 * RAMP).astype("f4"))})) for low in (270, 300))
    with pytest.raises(InvalidInput, match="another range"):
        warm.table.read([cold["image"]])


def test_pixels_without_a_value_are_black(upload):
    values = RAMP.astype("f4")
    values[0, 1:4] = np.nan, -np.inf, -3.4e38
    expected = np.where(values > 0, 255 * RAMP, 0)
    np.testing.assert_allclose(pixels_of(upload(zipped({"a/1.tif": tiff(values)})))[0], expected, atol=1)


def test_a_depth_that_training_lacked_is_read_on_its_usual_scale(upload):
    earlier = upload(zipped({"a/1.png": picture(filled(0, 8, 8))}))
    for values in ((0.2 * RAMP).astype("f4"), (0.2 * 65_535 * RAMP).astype("u2")):
        read = upload(zipped({"a/1.tif": tiff(values)}), like=earlier)
        np.testing.assert_allclose(pixels_of(read)[0], 51 * RAMP, atol=1)


def shape_on_clear(lightness):
    return picture(np.dstack([filled(lightness, 8, 8, 3), 255 * (RAMP > 0.5)]).astype(np.uint8))


def test_a_shape_on_a_clear_ground_stays_visible(upload):
    read = upload(zipped({f"a/{lightness}.png": shape_on_clear(lightness) for lightness in (0, 128, 235, 255)}))
    grounds_and_shapes = pixels_of(read)[:, [0, -1], 0, 0].tolist()
    assert grounds_and_shapes == [[255, 0], [255, 128], [0, 235], [0, 255]]


def test_what_was_stored_earlier_reads_pictures_as_it_did(upload):
    earlier = upload(zipped({"a/1.png": picture(filled(0, 8, 8))}))
    earlier["image"].reading.keeps_contrast = False
    files = {"a/1.png": shape_on_clear(255), "a/2.tif": tiff(np.full((8, 8), 0.9, "f4"))}
    files["a/3.tif"] = tiff(np.full((8, 8), 514, "i4"))
    assert [np.unique(one).tolist() for one in pixels_of(upload(zipped(files), like=earlier))] == [[255], [0], [2]]


@pytest.mark.parametrize("name", ["a/2.HEIC", "a/2.jpg"])
def test_heic_is_refused_by_name(upload, name):
    with pytest.raises(UnsupportedFile, match=f"'{name}' is in HEIC format"):
        upload(zipped({"a/1.png": DOT, "a/3.png": DOT, name: HEIC}))


def test_heic_beside_its_converted_copy_is_skipped(upload):
    assert upload(zipped({"a/1.png": DOT, "a/1.heic": HEIC})).profile.rows == 1


def test_a_small_zip_of_huge_pictures_is_refused_before_any_is_decoded(upload, monkeypatch):
    huge = picture(np.zeros((4000, 4000), bool))
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda _: pytest.fail("It decoded a picture."))
    with pytest.raises(TooLarge, match="100,000,000 pixels"):
        upload(zipped({f"a/{at}.png": huge for at in range(7)}))
