import struct
import zlib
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


RAMP = np.linspace(0, 1, 256).reshape(16, 16)


@pytest.mark.parametrize(
    ("white", "dtype"),
    [(255, "f4"), (4095, "f4"), (8, "f4"), (255, "u2"), (1023, "u2"), (4095, "u2"), (4095, ">u2"), (2**31 - 1, "i4")],
)
def test_deep_greyscale_keeps_its_levels_and_its_range_is_named_once(tmp_path, white, dtype):
    for name, brightness in (("dark.tif", 0.2), ("full.tif", 1)):
        Image.fromarray((RAMP * brightness * white).astype(dtype)).save(tmp_path / name)
    with pytest.warns(UserWarning, match=f"0 to {white:,} as") as caught:
        dark, full = open_images(tmp_path, size=16).take([0, 1])[..., 0]
    assert len(caught) == 1
    np.testing.assert_allclose([dark, full], [51 * RAMP, 255 * RAMP], atol=1.01)  # Rounded twice.


@pytest.mark.filterwarnings("error")
def test_floats_that_overshoot_are_clipped_even_beside_a_larger_range(tmp_path):
    Image.fromarray((255 * RAMP).astype("f4")).save(tmp_path / "wide.tif")
    Image.fromarray((1.2 * RAMP - 0.1).astype("f4")).save(tmp_path / "sharpened.tif")
    np.testing.assert_allclose(only_image(tmp_path)[..., 0], 255 * np.clip(1.2 * RAMP - 0.1, 0, 1), atol=0.51)


def test_unsigned_32_bit_words_are_not_negative(tmp_path):
    path = tmp_path / "deep.tif"
    Image.fromarray((RAMP * (2**32 - 1)).astype("u4").view("i4")).save(path)
    signed, unsigned = (struct.pack("<HHII", 339, 3, 1, sample_format) for sample_format in (2, 1))
    path.write_bytes(path.read_bytes().replace(signed, unsigned))
    with pytest.warns(UserWarning, match="4,294,967,295"):
        np.testing.assert_allclose(only_image(tmp_path)[..., 0], 255 * RAMP, atol=0.51)


def write_deep_colour(path, white):
    rows = np.repeat(RAMP * white, 3, axis=1).astype(">u2")
    header, pixels = struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0), b"".join(b"\0" + row.tobytes() for row in rows)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(pixels), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def test_values_that_would_be_misread_are_named_and_skipped(tmp_path):
    write_deep_colour(tmp_path / "a.png", 65535)
    write_deep_colour(tmp_path / "b.png", 4095)
    Image.fromarray((2 * RAMP - 1).astype("f4")).save(tmp_path / "c.tif")
    Image.fromarray(np.where(RAMP < 0.5, RAMP, np.nan).astype("f4")).save(tmp_path / "d.tif")
    with pytest.warns(UserWarning) as caught:
        (kept,) = open_images(tmp_path, size=16).take(range(4))
    np.testing.assert_allclose(kept[..., 0], 255 * RAMP, atol=1)
    for warning, words in zip(caught, ("0 to about 4,096", "from -1 to 1", "from nan"), strict=True):
        assert words in str(warning.message)


def test_every_form_of_pnm_is_read_and_other_files_are_counted_and_named(tmp_path):
    for name, mode in (("a.pbm", "1"), ("b.pgm", "L"), ("c.pnm", "RGB"), ("d.pfm", "F")):
        Image.fromarray(RAMP > 0.5).convert(mode).point(lambda v, mode=mode: v / 255 if mode == "F" else v).save(
            tmp_path / name
        )
    (tmp_path / "phone").mkdir()
    for number in range(5):
        (tmp_path / "phone" / f"{number}.HEIC").write_text("photo")
    (tmp_path / "labels.txt").write_text("labels")
    with pytest.warns(UserWarning, match=r"6 of 10 files.*5 \.heic \(phone/0\.HEIC.*1 \.txt \(labels\.txt\)"):
        images = open_images(tmp_path, size=16)
    np.testing.assert_array_equal(images.take(range(4))[..., 0], [255 * (RAMP > 0.5)] * 4)
    with pytest.raises(ValueError, match=r"holds no images.*5 \.heic"):
        open_images(tmp_path / "phone")
    with pytest.raises(ValueError, match="0.HEIC is neither.*supported image format"):
        open_images(tmp_path / "phone" / "0.HEIC")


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
    with mock.patch.object(Image, "open", side_effect=AssertionError), pytest.warns(match="list_attr.txt"):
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
