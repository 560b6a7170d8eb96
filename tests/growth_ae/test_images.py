from unittest import mock

import numpy as np
import pytest
from PIL import Image

from growth_ae import Images, open_images


def only_image(folder):
    return open_images(folder, size=16).take([0])[0]


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.png", Image.new("L", (9, 30), 77), (77, 77, 77)),
        ("deep.png", Image.new("I;16", (16, 16), 77 * 257), (77, 77, 77)),
        ("float.tif", Image.new("F", (16, 16), 0.2), (51, 51, 51)),
        ("clear.png", Image.new("RGBA", (20, 20), (9, 9, 9, 0)), (255, 255, 255)),
        ("palette.gif", Image.new("RGB", (16, 16), (0, 102, 204)).quantize(), (0, 102, 204)),
        ("print.jpg", Image.new("CMYK", (16, 16), (255, 0, 0, 0)), (0, 255, 255)),
        ("UPPER.JPG", Image.new("RGB", (178, 218), (200, 100, 50)), (200, 100, 50)),
    ],
)
def test_every_kind_of_file_becomes_rgb(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    np.testing.assert_allclose(only_image(tmp_path), np.broadcast_to(colour, (16, 16, 3)), atol=2)  # JPEG's rounding.


def test_exif_rotation_is_applied(tmp_path):
    upright = np.random.default_rng(0).integers(0, 256, (16, 16, 3), "uint8")
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn clockwise to view.
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(only_image(tmp_path), upright)


def test_a_folder_is_listed_without_reading_and_a_bad_file_is_named_once(tmp_path):
    (tmp_path / "sub").mkdir()
    Image.effect_noise((64, 64), 50).save(tmp_path / "sub" / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "sub" / "good.jpg").read_bytes()[:900])
    (tmp_path / "._good.jpg").write_text("macOS metadata")
    (tmp_path / "list_attr.txt").write_text("not an image")
    with mock.patch.object(Image, "open", side_effect=AssertionError):
        images = open_images(tmp_path)
    assert images.names == ["cut.jpg", "sub/good.jpg"]
    with pytest.warns(UserWarning, match="cut.jpg") as caught:
        assert images.take([0, 1, 0]).shape == (1, 64, 64, 3)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "array", [np.full((2, 28, 28), 51), np.full((2, 32, 32, 1), 0.2), np.full((2, 32, 32, 3), 0.2, "float32")]
)
def test_arrays_of_any_usual_layout_agree(array):
    np.testing.assert_array_equal(Images.from_array(array).take([1]), np.full((1, 32, 32, 3), 51))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": np.zeros((2, 8, 8, 3))}, "no array named x_train. It holds: images"),
        ({"x_train": np.zeros((2, 3, 32, 32))}, "height, width, channels"),
        ({"x_train": np.full((2, 8, 8, 3), 255.0)}, "Rescale"),
        ({"x_train": np.full((2, 8, 8, 3), np.nan)}, "Rescale"),
        ({"x_train": np.array([{}])}, "not a readable .npz"),
    ],
)
def test_a_wrong_npz_is_explained(tmp_path, arrays, cause):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(ValueError, match=cause):
        open_images(tmp_path / "data.npz")


def test_training_never_reads_the_test_split(tmp_path):
    np.savez(tmp_path / "data.npz", x_train=np.zeros((5, 16, 16, 3)), x_test=np.array([{}]))  # Reading it would raise.
    assert len(open_images(tmp_path / "data.npz")) == 5


def test_missing_data_is_explained(tmp_path):
    with pytest.raises(ValueError, match="holds no images"):
        open_images(tmp_path)
    with pytest.raises(ValueError, match="does not exist"):
        open_images(tmp_path / "absent")
    offline = mock.patch("keras.datasets.cifar10.load_data", side_effect=Exception("URL fetch failure"))
    with offline, pytest.raises(ValueError, match="Pass a local copy"):
        open_images("cifar10")


def test_a_small_draw_is_the_start_of_a_large_one(discs):
    np.testing.assert_array_equal(discs.draw(5, seed=3), discs.draw(50, seed=3)[:5])
