"""Images as people have them read as the picture that a person sees."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from ctpt.errors import ImageError, InputError
from ctpt.images.decode import decode, list_images
from support import picture, save_picture


def error(a, b):
    assert a.mode == "RGB"
    return np.abs(np.asarray(a, float) - np.asarray(b.convert("RGB"), float)).mean()


@pytest.mark.parametrize(
    ("mode", "name", "file_format", "tolerance"),
    [
        ("L", "grey.png", "PNG", 0),
        ("1", "bits.png", "PNG", 0),
        ("P", "palette.gif", "GIF", 0),
        ("CMYK", "print.jpg", "JPEG", 6),
        ("CMYK", "print.tif", "TIFF", 0),
        ("RGB", "web.webp", "WEBP", 6),
        ("RGB", "scan.TIFF", "TIFF", 0),
        ("RGB", "really a png.JPG", "PNG", 0),
        ("RGBA", "été à Nîmes.png", "PNG", 0),
    ],
)
def test_modes_and_formats(tmp_path, mode, name, file_format, tolerance):
    image = picture(0).convert(mode)
    image.save(tmp_path / name, file_format)
    assert list_images(tmp_path) == [str(tmp_path / name)]
    assert error(decode(tmp_path / name), image) <= tolerance


@pytest.mark.parametrize("name", ["deep.png", "deep.tif", "float.tif"])
def test_deep_grey_is_scaled_not_clipped(tmp_path, name):
    grey = picture(0).convert("L")
    values = np.asarray(grey)
    deep = values.astype(np.float32) / 255 if "float" in name else values.astype(np.uint16) * 257
    Image.fromarray(deep).save(tmp_path / name)
    assert error(decode(tmp_path / name), grey) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_lies_over_white(tmp_path, mode):
    image = Image.new("RGBA", (2, 1), (0, 0, 0, 0))
    image.putpixel((1, 0), (0, 0, 0, 255))
    image = image.convert(mode)
    image.save(tmp_path / "a.png")
    for source in (image, tmp_path / "a.png"):
        assert np.asarray(decode(source)).tolist() == [[[255] * 3, [0] * 3]]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_orientation_is_honoured_except_on_benchmarks(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = picture(0).rotate(90, expand=True)
    stored.save(tmp_path / name, exif=exif, lossless=True)
    assert error(decode(tmp_path / name), picture(0)) == 0
    with Image.open(tmp_path / name) as opened:
        assert error(decode(opened), picture(0)) == 0
    if name != "a.tif":  # PIL turns a TIFF by itself
        assert error(decode(tmp_path / name, as_stored=True), stored) == 0


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_agrees_with_pil(orientation):
    image = picture(0)
    image.getexif()[0x0112] = orientation
    assert error(decode(image), ImageOps.exif_transpose(image)) == 0


def test_damaged_exif_does_not_lose_the_picture(tmp_path):
    picture(0).save(tmp_path / "a.png", exif=b"Exif\x00\x00not a tiff header")
    assert error(decode(tmp_path / "a.png"), picture(0)) == 0


def test_stray_files_are_passed_over(tmp_path):
    kept = [save_picture(tmp_path / name, 0) for name in ("a.jpg", "sub/b.png")]
    for name in (".DS_Store", "Thumbs.db", "._a.jpg", "notes.txt", "__MACOSX/c.jpg", ".git/d.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"junk")
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == list(map(str, kept))


def test_an_unreadable_image_is_named(tmp_path):
    whole = save_picture(tmp_path / "whole.jpg", 0).read_bytes()
    contents = {"empty.jpg": b"", "text.jpg": b"<html>", "cut.jpg": whole[: len(whole) * 2 // 3]}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for name in [*contents, "absent.jpg"]:
        with pytest.raises(ImageError, match=name):
            decode(tmp_path / name)
    with pytest.raises(InputError, match="ndarray"):
        decode(np.zeros((4, 4, 3)))


def test_too_many_pixels_are_refused_before_decoding(tmp_path):
    (tmp_path / "vast.pbm").write_bytes(b"P4 20000 20000\n")
    with pytest.raises(ImageError, match=r"vast\.pbm.*exceeds limit"):
        decode(tmp_path / "vast.pbm")
