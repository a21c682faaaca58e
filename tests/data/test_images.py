import numpy as np
import pytest
from PIL import Image

from fitd.errors import InvalidInput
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


def test_the_size_is_kept_small_unless_it_is_given(upload):
    content = zipped({f"{label}/a.png": picture(filled(0, 200, 400)) for label in "ab"})
    assert upload(content)["image"].shape == [32, 64]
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
