import io

import numpy as np
import pytest
from PIL import Image

from countlens import PictureError
from countlens.media import list_files, load_picture, picture_size


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "webp"])
def test_every_lossless_form_gives_the_same_pixels(noise, tmp_path, suffix):
    path = tmp_path / f"Фото 1.{suffix.upper()}"
    Image.fromarray(noise).save(path, lossless=True)
    opaque = np.dstack([noise, np.full(noise.shape[:2], 255, np.uint8)])
    forms = (path, str(path), path.read_bytes(), Image.fromarray(noise), opaque, noise / 255)
    for form in (*forms, noise.astype(int), noise.astype(np.uint16) * 257):
        np.testing.assert_array_equal(load_picture(form), noise)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_gives_what_a_viewer_shows(tmp_path, suffix):
    upright = np.zeros((60, 40, 3), np.uint8)
    upright[:20, :20] = 255
    exif, path = Image.Exif(), tmp_path / f"turned.{suffix}"
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(path, exif=exif)
    assert picture_size(path) == (40, 60)
    assert np.abs(np.asarray(load_picture(path), float) - upright).mean() < 3


@pytest.mark.parametrize(("mode", "suffix"), [("L", "png"), ("P", "png"), ("CMYK", "tif")])
def test_grey_palette_and_cmyk_give_the_same_pixels(noise, tmp_path, mode, suffix):
    grey = Image.fromarray(noise[..., 0])
    grey.convert(mode).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(load_picture(tmp_path / f"a.{suffix}"), noise[..., [0, 0, 0]])


def test_sixteen_bits_are_scaled_and_transparency_is_white(tmp_path):
    Image.fromarray(np.array([[0, 128 * 257, 65535]], np.uint16)).save(tmp_path / "deep.png")
    assert np.asarray(load_picture(tmp_path / "deep.png"))[0, :, 0].tolist() == [0, 128, 255]
    assert load_picture(Image.new("LA", (1, 1))).getpixel((0, 0)) == (255, 255, 255)


def test_arrays_are_scaled_by_the_range_that_they_use(noise):
    overshooting = noise / 255
    overshooting[noise == 255] = 1.01
    for form in (
        overshooting,
        noise.astype(np.uint16),
        np.rint(noise / 255 * 4095).astype(np.uint16),
    ):
        np.testing.assert_array_equal(load_picture(form), noise)
    np.testing.assert_array_equal(load_picture((noise // 8).astype(np.uint16) * 257), noise // 8)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_file_that_is_cut_short_is_never_counted(noise, tmp_path, form):
    whole = io.BytesIO()
    Image.fromarray(noise).save(whole, form)
    (tmp_path / "cut").write_bytes(whole.getvalue()[: whole.tell() // 2])
    with pytest.raises(PictureError, match=r"cut: .*damaged"):
        load_picture(tmp_path / "cut")


@pytest.mark.parametrize(
    "source",
    [
        b"",
        b"%!PS-Adobe-3.0 EPSF-3.0\n",
        None,
        np.zeros((3, 9, 9)),
        np.zeros((0, 4, 3)),
        -np.ones((4, 4, 3)),
    ],
)
def test_what_is_no_picture_is_refused(source):
    with pytest.raises(PictureError):
        load_picture(source)


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    Image.new("1", (20_000, 10_000)).save(tmp_path / "huge.png")
    with pytest.raises(PictureError, match="megapixels"):
        load_picture(tmp_path / "huge.png")


def test_folders_are_listed_in_natural_order_without_hidden_files(tmp_path):
    for name in ("a10.jpg", "A2.jpg", "._a1.jpg", ".git/a.jpg", "out/a.jpg", "out/marker"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in list_files(tmp_path, "marker")] == ["A2.jpg", "a10.jpg"]
