"""Input at and past the limits of size, in a process that may not take much memory."""

import json
import resource
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from support import run

CAP = 700 << 20


def capped(*command, status=0):
    return run(*command, status=status, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)))


def test_a_photo_of_200_megapixels_works(hz, scenes, tmp_path):
    picture = scenes / "gallery/scene-01/picture.jpg"
    Image.open(picture).convert("YCbCr").resize((16320, 12240), Image.Resampling.NEAREST).save(tmp_path / "huge.jpg")
    assert capped(hz, "match", tmp_path / "huge.jpg", picture, "--set=threads=1").stdout.startswith("verified")


def png(width, height, depth=8, colour=0):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(bytes(99))) + chunk(b"IEND", b"")
    )


def jpeg(side, scenes):
    whole = (scenes / "gallery/scene-01/picture.jpg").read_bytes()
    at = whole.index(b"\xff\xc0") + 5
    return whole[:at] + struct.pack(">HH", side, side) + whole[at + 4 :]


def features(count, dimensions):
    return b"\x89HZFEAT\n" + struct.pack("<IQIII", 1, 60, count, dimensions, 0) + bytes(28)


CLAIMS = {
    "png": (lambda _: png(60_000, 60_000), "limit"),
    "jpeg": (lambda scenes: jpeg(60_000, scenes), "limit"),
    "pnm": (lambda _: b"P6 60000 60000 255\n", "limit"),
    "bmp": (lambda _: b"BM" + struct.pack("<IIIIiiHH", 54, 0, 54, 40, 60_000, 60_000, 1, 24) + bytes(24), "limit"),
    "count": (lambda _: features(2**31, 32), "limit"),
    "dimensions": (lambda _: features(10, 2**31), "limit"),
    "png within the limit": (lambda _: png(16_000, 16_000, 16, 6), "memory|truncated"),
    "pnm within the limit": (lambda _: b"P6 16000 16000 65535\n", "memory|truncated"),
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_header_that_claims_too_much_is_refused(claim, hz, scenes, tmp_path):
    content, words = CLAIMS[claim]
    (tmp_path / "file").write_bytes(content(scenes))
    message = capped(hz, "match", tmp_path / "file", tmp_path / "file", "--set=threads=1", status=1).stderr
    assert any(word in message.split("file):")[1] for word in words.split("|"))


def test_a_file_past_the_limit_is_not_read(hz, tmp_path):
    with open(tmp_path / "file", "wb") as file:
        file.truncate(2**31 + 1)
    assert "past the limit" in capped(hz, "match", tmp_path / "file", tmp_path / "file", status=1).stderr


def test_a_batch_far_larger_than_the_cap_streams(hz, scenes, tmp_path):
    """The 90 queries have 1.1 GB of pixels."""
    picture = scenes / "gallery/scene-01/picture.jpg"
    Image.fromarray(np.asarray(Image.open(picture).convert("L").resize((4000, 3000)))).save(tmp_path / "large.pgm")
    (tmp_path / "queries").mkdir()
    for number in range(90):
        (tmp_path / f"queries/{number}.pgm").symlink_to(tmp_path / "large.pgm")
    found = json.loads(capped(hz, "search", picture.parent, tmp_path / "queries", "--set=threads=2", "--json").stdout)
    assert [query["results"][0]["verified"] for query in found["queries"]] == 90 * [True]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_eight_threads_get_the_answers_of_one(target, tmp_path):
    assert len(run(target / "c/soak", "20000", tmp_path / "g.hz").stdout.split()) == 4
