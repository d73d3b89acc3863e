"""Image files as cameras, phones, scanners and browsers save them, held to what Pillow sees."""

import ctypes.util
import io
import itertools
import os
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import hz_rerank as hz
from support import run

HANDLE = hz.Handle()
BLANK = np.zeros((1, 1), "u1")
needs_libheif = pytest.mark.skipif(not ctypes.util.find_library("heif"), reason="libheif is not installed")


@pytest.fixture(scope="module")
def picture(scenes):
    return Image.open(scenes / "gallery/scene-01/picture.jpg").convert("RGB")


def encoded(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **options)
    return file.getvalue()


def assert_shows(file, expected, tolerance=3.0):
    """Its colours are looked at in the match picture, and its brightness through its features."""
    ours, theirs = (HANDLE.draw(entry, BLANK)[0].astype(int) for entry in (file, expected))
    assert ours.shape == theirs.shape and np.abs(ours - theirs)[:, : -(720 + 12)].mean() < tolerance
    pair = HANDLE.verify(file, expected)
    if min(expected.size) >= 200:
        centre = np.array([*expected.size, 2]) / 2
        assert pair.verified and np.abs(pair.transform @ centre / (pair.transform @ centre)[2] - centre).max() < 1


SAMPLINGS = [getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{name}") for name in ("411", "420", "422", "440", "444")]


@pytest.mark.parametrize(("sampling", "progressive"), list(itertools.product(SAMPLINGS, (0, 1))))
def test_jpeg_of_any_sampling_and_size_shows_what_pillow_sees(picture, sampling, progressive):
    """The sizes are decoded whole, and at a half, a quarter and an eighth."""
    rng = np.random.default_rng([sampling, progressive])
    for side in (1, 17, 300, 1700, 2900, 5400):
        size = [side + int(rng.integers(0, 33)), side * 3 // 4 + int(rng.integers(1, 33))]
        options = {
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR: sampling,
            cv2.IMWRITE_JPEG_PROGRESSIVE: progressive,
            cv2.IMWRITE_JPEG_RST_INTERVAL: int(rng.choice([0, 0, 7])),
            cv2.IMWRITE_JPEG_QUALITY: int(rng.integers(70, 96)),
        }
        pixels = cv2.resize(np.asarray(picture), size)
        whole = cv2.imencode(".jpg", pixels, [*itertools.chain(*options.items())])[1].tobytes()
        assert_shows(whole, Image.open(io.BytesIO(whole)), 4 if side > 17 else 12)
        assert HANDLE.extract(whole[:-2]).to_bytes() == HANDLE.extract(whole).to_bytes()


@pytest.mark.skipif(not shutil.which("cjpeg"), reason="cjpeg is not installed")
@pytest.mark.parametrize(
    "options",
    [f"-sample {factors}" for factors in ("1x4", "4x2", "2x4", "3x1", "1x3", "3x2", "2x2,2x1,1x2", "1x1,2x2,2x2")]
    + ["-arithmetic", "-arithmetic -progressive", "-rgb", "-grayscale -sample 2x2", "-progressive -sample 4x2"],
)
def test_jpeg_of_rare_kinds_shows_what_libjpeg_sees(picture, options):
    for size in ((403, 301), (2011, 1499)):
        file = subprocess.check_output(["cjpeg", *options.split()], input=encoded(picture.resize(size), "PPM"))
        assert_shows(file, Image.open(io.BytesIO(subprocess.check_output(["djpeg"], input=file))))


def test_a_progressive_jpeg_that_lacks_its_detail_is_truncated(picture):
    whole = encoded(picture, "JPEG", progressive=True)
    with pytest.raises(hz.FormatError, match="truncated"):
        HANDLE.extract(whole[: len(whole) // 4])


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("P", {}),
        ("LA", {"compression": "tiff_lzw"}),
        ("1", {"compression": "group3"}),
        ("1", {"compression": "group3", "tiffinfo": {292: 1}}),
        ("1", {"compression": "group4"}),
        ("1", {"compression": "tiff_ccitt"}),
        ("1", {"compression": "packbits"}),
        ("YCbCr", {"compression": "jpeg"}),
        ("RGB", {"compression": "jpeg"}),
        ("L", {"compression": "jpeg"}),
        ("CMYK", {"compression": "tiff_adobe_deflate"}),
        ("RGBA", {"compression": "tiff_lzw"}),
        ("RGB", {"big_tiff": True}),
        ("RGB", {"tiffinfo": {274: 6}}),
    ],
)
def test_tiff_shows_what_pillow_sees(picture, mode, options):
    file = encoded(picture.convert(mode, dither=Image.Dither.NONE), "TIFF", **options)
    assert_shows(file, Image.open(io.BytesIO(file)).convert("RGB"))


DEEP = {
    "floats to 255": lambda pixels: tiff(pixels.astype("f4"), photometric="rgb"),
    "floats to 1": lambda pixels: tiff(pixels / 255, photometric="rgb", compression="zlib"),
    "floats to 4095": lambda pixels: tiff(pixels.astype("f4") * (4095 / 255), photometric="rgb"),
    "halves": lambda pixels: tiff(pixels.astype("f2"), photometric="rgb"),
    "10 bits": lambda pixels: tiff(pixels.astype("u2") * 4, photometric="rgb", byteorder=">", tile=(64, 64)),
    "10 bits in a PNG": lambda pixels: cv2.imencode(".png", pixels[..., ::-1].astype("u2") * 4)[1].tobytes(),
    "16 bits": lambda pixels: tiff(pixels.astype("u2") * 257, photometric="rgb", compression="zlib", predictor=True),
    "signed": lambda pixels: tiff(pixels.astype("i2") * 16 - 1024, photometric="rgb"),
    "20 bits": lambda pixels: tiff(pixels.astype("u4") << 12, photometric="rgb"),
    "planes": lambda pixels: tiff(np.moveaxis(pixels, 2, 0), photometric="rgb", planarconfig="separate"),
}


@pytest.mark.parametrize("kind", DEEP)
def test_deep_samples_give_the_features_of_the_8_bit_image(picture, kind):
    pixels = np.array(picture)
    pixels[0, :2] = [[0], [255]]
    assert HANDLE.extract(DEEP[kind](pixels)).to_bytes() == HANDLE.extract(hz.Image(pixels, "rgb")).to_bytes()


def test_missing_values_in_a_float_image_do_not_set_its_scale(picture):
    grey = np.array(picture.convert("L"))
    floats = grey.astype("f4")
    grey[0, :3], floats[0, :3] = [0, 0, 255], [np.nan, -3.4e38, np.inf]
    assert HANDLE.extract(tiff(floats)).to_bytes() == HANDLE.extract(grey).to_bytes()


@needs_libheif
@pytest.mark.parametrize("orientation", range(1, 9))
def test_avif_is_turned_upright(picture, orientation):
    (exif := Image.Exif())[274] = orientation
    file = encoded(picture, "AVIF", exif=exif, quality=90, speed=10)
    upright = hz.Image(Image.open(io.BytesIO(file)))._data
    assert upright.shape[0] == picture.size[orientation < 5]
    assert_shows(file, Image.fromarray(upright), 4)


def test_without_libheif_the_error_names_its_package(hz, picture, tmp_path):
    picture.save(tmp_path / "a.avif", speed=10)
    environment = os.environ | {"HZ_LIBHEIF": str(tmp_path / "none.so")}
    assert "install the package libheif1" in run(hz, "info", tmp_path / "a.avif", status=1, env=environment).stderr


@needs_libheif
def test_the_files_that_were_refused_show_their_reference(data):
    files = sorted((data / "cases/files").iterdir())
    verdicts = {file.name: HANDLE.verify(file, data / "cases/files/reference.png").verified for file in files}
    assert len(files) >= 10 and all(verdicts.values()), verdicts


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA", "F", "I", "I;16"])
def test_pil_images_need_nothing_of_pillow_10_1(picture, monkeypatch, mode):
    image = picture.convert(mode) if mode[0] not in "FI" else picture.convert("L").convert(mode).point(lambda x: x * 16)
    monkeypatch.delattr(Image.Image, "has_transparency_data")
    assert HANDLE.verify(image, picture).similarity > 0.8
