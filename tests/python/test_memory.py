"""However little memory a process may take, a call ends with its result or with an error that names memory."""

import re
import resource
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from hz_rerank import Features, Gallery, Handle
from support import random_resnet, run, saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")


def assert_never_aborts(hz, *arguments, most_mb, steps=14):
    """From too little for the job up to enough."""
    statuses = []
    for cap in np.linspace(70, most_mb, steps):
        limit = {"preexec_fn": lambda cap=int(cap) << 20: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))}
        done = run(hz, *arguments, "--set=threads=1", status=None, **limit)
        statuses.append(done.returncode)
        assert done.returncode == 0 or done.returncode == 1 and re.search("not enough memory", done.stderr), done
        if done.returncode == 0:
            break
    assert statuses[0] == 1 and statuses[-1] == 0


@pytest.fixture(scope="module")
def picture(scenes):
    return scenes / "gallery/scene-01/picture.jpg"


FILES = {
    "lossless.webp": lambda image, path: image.save(path, lossless=True, method=0, quality=0),
    "lossy.webp": lambda image, path: image.convert("LA").save(path, method=0),
    "progressive.jpg": lambda image, path: image.save(path, progressive=True, subsampling=0),
    "plain.png": lambda image, path: image.convert("LA").save(path, compress_level=1),
    "palette.gif": lambda image, path: image.convert("L").save(path),
    "one strip.tif": lambda image, path: tifffile.imwrite(
        path, np.asarray(image), compression="zlib", rowsperstrip=9999
    ),
    "palette.tif": lambda image, path: image.convert("P", dither=Image.Dither.NONE).save(path),
}


@pytest.mark.parametrize("name", FILES)
def test_decoding_never_aborts(hz, picture, tmp_path, name):
    FILES[name](Image.open(picture).resize((5000, 4000), Image.Resampling.NEAREST), tmp_path / name)
    assert_never_aborts(hz, "info", tmp_path / name, most_mb=520)


def test_a_large_working_image_never_aborts(hz, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (1500, 2000), "u1")).save(tmp_path / "noise.pgm")
    settings = ["--set=extract.working_pixels=33554432", "--set=extract.max_features=65535"]
    assert_never_aborts(hz, "info", tmp_path / "noise.pgm", *settings, most_mb=900, steps=30)


def test_a_network_never_aborts(hz, picture, tmp_path):
    settings = ["profile=delg", f"network.model={saved(tmp_path, random_resnet())}", "network.side=1600"]
    assert_never_aborts(hz, "info", picture, *(f"--set={setting}" for setting in settings), most_mb=1400)


def test_a_search_of_a_large_gallery_never_aborts(hz, picture, tmp_path):
    gallery, entry = Gallery.open(tmp_path / "g.hz", create=True, profile="compact"), Handle(profile="compact")
    gallery.add_all([str(id) for id in range(30_000)], [entry.extract(picture)] * 30_000)
    assert_never_aborts(hz, "search", tmp_path / "g.hz", picture, most_mb=220, steps=30)


def test_large_features_never_abort(hz, tmp_path):
    rng = np.random.default_rng(0)
    Features.from_arrays(rng.random((20_000, 2)), rng.random((20_000, 512))).save(tmp_path / "a.delf")
    Handle().extract(tmp_path / "a.delf").save(tmp_path / "a.features")
    for name in ("a.delf", "a.features"):
        assert_never_aborts(hz, "extract", tmp_path / name, "--out", tmp_path / "b.features", most_mb=500)
