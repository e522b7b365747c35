"""Images as people have them read as the picture that a person sees."""

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from ctpt.errors import ImageError, InputError
from ctpt.images.decode import decode
from ctpt.images.listing import list_images
from ctpt.images.views import ViewMaker
from support import picture, save_picture
from support_inputs import DISPLAY_P3, PROPHOTO, SRGB, icc_profile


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
    with pytest.raises(InputError, match="got float"):
        decode(0.5)


def test_too_many_pixels_are_refused_before_decoding(tmp_path):
    (tmp_path / "vast.pbm").write_bytes(b"P4 20000 20000\n")
    with pytest.raises(ImageError, match=r"vast\.pbm.*exceeds limit"):
        decode(tmp_path / "vast.pbm")


def test_heic(tmp_path):
    picture(0).save(tmp_path / "a.heic", quality=95)
    assert list_images(tmp_path) == [str(tmp_path / "a.heic")]
    assert error(decode(tmp_path / "a.heic"), picture(0)) < 4


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.heic"])
@pytest.mark.parametrize(("primaries", "gamma"), [(PROPHOTO, 1.8), (DISPLAY_P3, 2.2)])
def test_wide_colour_is_converted_except_on_benchmarks(tmp_path, name, primaries, gamma):
    colour = np.array([150, 110, 70])
    stored = Image.new("RGB", (64, 64), tuple(colour))
    stored.save(tmp_path / name, icc_profile=icc_profile(primaries, gamma), quality=100)
    linear = np.linalg.solve(np.transpose(SRGB), np.transpose(primaries) @ (colour / 255) ** gamma)
    expected = 255 * (1.055 * linear ** (1 / 2.4) - 0.055)
    assert decode(tmp_path / name).getpixel((9, 9)) == pytest.approx(expected, abs=2)
    assert decode(tmp_path / name, as_stored=True).getpixel((9, 9)) == pytest.approx(colour, abs=2)


def test_a_profile_applies_to_grey_and_under_transparency(tmp_path):
    image = Image.new("LA", (2, 1), (55, 255))
    image.putpixel((1, 0), (0, 0))
    image.save(tmp_path / "a.png", icc_profile=icc_profile([], 1))
    assert np.asarray(decode(tmp_path / "a.png")).tolist() == [[[128] * 3, [255] * 3]]


@pytest.mark.parametrize("kind", ["srgb", "large", "damaged", "grey"])
def test_other_profiles_leave_the_pixels_alone(tmp_path, kind):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profiles = {"srgb": srgb, "large": srgb + bytes(3 << 20), "damaged": srgb[:200]}
    picture(0).save(tmp_path / "a.png", icc_profile=profiles.get(kind, icc_profile([], 1)))
    assert error(decode(tmp_path / "a.png"), picture(0)) == 0


@pytest.mark.filterwarnings("error")
def test_two_hundred_megapixels(tmp_path):
    limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
    Image.new("L", (16320, 12240), 90).save(tmp_path / "a.jpg")
    image = decode(tmp_path / "a.jpg")
    assert (image.size, image.getpixel((0, 0))) == ((4080, 3060), (90, 90, 90))
    assert limits == (Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK)


@pytest.mark.parametrize(
    ("dtype", "white", "odd_pixel"),
    [
        *((np.uint16, 2**bits - 1, 0) for bits in range(8, 15)),
        (np.uint16, 1023, 1024),
        (np.uint16, 4095, 65535),
        (np.int32, 4095, -9999),
        (np.float32, 1, 1.01),
        (np.float32, 1, 3),
        (np.float32, 1, 900),
        (np.float32, 1, np.nan),
        (np.float32, 1, np.inf),
        (np.float32, 255, 256),
        (np.float32, 4095, -3e38),
    ],
)
@pytest.mark.filterwarnings("error")
def test_grey_of_any_depth(tmp_path, dtype, white, odd_pixel):
    grey = picture(0).convert("L")
    values = np.asarray(grey, float) / 255 * white
    values = (values if dtype is np.float32 else values.round()).astype(dtype)
    values[0, 0] = odd_pixel
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert error(decode(tmp_path / "a.tif"), grey) < 0.1


@pytest.mark.parametrize(("black", "white"), [(-1000, 3000), (-1, 1), (0, 5), (0, 0.002)])
def test_grey_on_no_usual_scale_is_stretched(black, white):
    ramp = np.tile(np.linspace(0, 1, 256, dtype=np.float32), (8, 1))
    expected = Image.fromarray((ramp * 255).round().astype(np.uint8))
    assert error(decode(Image.fromarray(black + ramp * (white - black))), expected) == 0


def test_no_memory_is_named(tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    path = save_picture(tmp_path / "a.png", 0)
    monkeypatch.setattr(Image.Image, "convert", fail)
    with pytest.raises(ImageError, match=r"a\.png: there is not enough memory"):
        decode(path)


@pytest.mark.parametrize(
    ("size", "views", "as_stored", "expected"),
    [
        ((4000, 3000), 1, False, (500, 375)),
        ((4000, 3000), 64, False, (2000, 1500)),  # whose smallest crop is 424 x 318 or more
        ((4000, 3000), 1, True, (4000, 3000)),
        ((1920, 1080), 1, False, (1920, 1080)),
        ((9000, 400), 1, False, (9000, 400)),
    ],
)
def test_a_large_jpeg_is_decoded_no_larger_than_needed(size, views, as_stored, expected):
    picture(0).resize(size).save("a.jpg")
    maker = ViewMaker(224, views, False, 0)
    image = decode("a.jpg", as_stored, maker.needed_share)
    assert image.size == expected
    centres = (maker.centre_view(x).float() for x in (image, Image.open("a.jpg")))
    assert (next(centres) - next(centres)).abs().mean() < 1
