"""The Python package, as its manual describes it."""

import os
import pickle
import re
import shutil
import signal
import threading

import cv2
import numpy as np
import PIL.Image
import pytest
from safetensors.numpy import save_file

import hz_rerank as hz
from support import unit


@pytest.fixture(scope="module")
def pictures(scenes):
    return sorted(scenes.glob("gallery/*/*.jpg"))[:4]


@pytest.fixture(scope="module")
def photo(scenes):
    return scenes / "query/scene-02/photo-0.jpg"


def test_every_kind_of_entry_gives_the_same_features(photo, tmp_path):
    handle, bgr = hz.Handle(), cv2.imread(str(photo))
    pil, framed = PIL.Image.fromarray(bgr[..., ::-1]), np.pad(bgr, [(3, 3), (5, 9), (0, 0)])
    pil.save(path := tmp_path / os.fsdecode(b"\xd5\xd5.png"))
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    pil.transpose(PIL.Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    entries = [
        *(path, str(path), path.read_bytes(), pil, pil.convert("RGBA"), PIL.Image.open(tmp_path / "turned.png")),
        *(hz.Image(bgr, "bgr"), hz.Image(bgr[..., ::-1], "RGB"), hz.Image(framed[3:-3, 5:-9], "bgr")),
        *(
            hz.Image(np.asfortranarray(bgr), "bgr"),
            hz.Image(np.rot90(bgr), "bgr", quarter_turns=1),
            handle.extract(pil),
        ),
    ]
    assert {features.to_bytes() for features in handle.extract_all(entries)} == {handle.extract(path).to_bytes()}
    grey = np.asarray(pil.convert("L"))
    frames = [
        grey,
        grey[::-1].copy()[::-1],
        hz.Image(np.vstack([grey, np.full_like(grey[:240], 128)]), "nv12"),
        PIL.Image.fromarray(grey.astype("u2") * 257),
    ]
    assert len({features.to_bytes() for features in handle.extract_all(frames)}) == 1
    assert handle.extract(hz.Image(grey, region=(10, 20, 300, 200))).extent == (10, 20, 300, 200)


def test_pixels_are_read_in_place():
    frame = np.zeros((300, 400, 3), "u1")
    image = hz.Image(frame[10:, 20:], "bgr")
    frame[:] = np.random.default_rng(0).integers(0, 256, (30, 40, 1)).repeat(10, 0).repeat(10, 1)
    assert len(hz.Handle().extract(image)) > 100


def test_results_are_arrays(pictures, photo):
    handle = hz.Handle(threads=1, shortlist=np.int64(3), extract={"max_features": 500})
    assert "max_features = 500" in handle.config and handle.simd and hz.__version__[0].isdigit()
    results, pair = handle.rerank([photo], pictures, 5), handle.verify(photo, pictures[2])
    assert (
        results["index"][0, [0, 4]].tolist() == [2, -1]
        and results["similarity"][0, 0] == pair.similarity > hz.VERIFIED_ABOVE
    )
    assert np.array_equal(handle.extract(photo).keypoints[pair.inliers[:, 0], :2], pair.points[:, :2])
    fit = hz.fit_points(pair.points[:, :2], pair.points[:, 2:])
    assert fit.inliers.mean() > 0.8 and fit.transform[:2] == pytest.approx(pair.transform[:2], rel=0.05, abs=0.5)
    assert handle.rerank_shortlist(photo, [None, *pictures[:3]], [9, 3, 2, 1], junk=[0], top_k=1)["index"].tolist() == [
        3
    ]
    pixels, png = handle.draw(photo, pictures[2])
    assert np.array_equal(cv2.imdecode(np.frombuffer(png, "u1"), cv2.IMREAD_COLOR_RGB), pixels)
    assert handle.rerank([], pictures).shape == (0, 4) and handle.seconds["verification"] > 0
    judged = results["index"], results["similarity"], ["c"], list("abcd")
    assert hz.evaluate(*judged)[:4] == (1, 1, 0, 1.0) and hz.find_threshold(*judged, 0) == results["similarity"][0, 1]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda h: hz.Handle(thread=1), hz.ConfigError, "thread"),
        (lambda h: h.extract("missing.jpg"), OSError, "missing.jpg"),
        (lambda h: h.extract(b"no image"), hz.FormatError, "supported image"),
        (lambda h: h.extract(np.zeros((9, 9, 3), "u1")), ValueError, "order of the channels"),
        (lambda h: h.extract(np.zeros((9, 9))), ValueError, "float64"),
        (lambda h: hz.Image(np.zeros((9, 9), "u1"), "bgr"), ValueError, "is not bgr"),
        (lambda h: h.extract(None), hz.ArgumentError, "NULL"),
        (lambda h: h.extract("a\0b"), ValueError, "NUL"),
        (lambda h: h.rerank("one.jpg", []), TypeError, "list"),
        (lambda h: h.rerank([], [], 2**32 + 1), ValueError, "32 bits"),
        (lambda h: hz.Features.from_arrays(np.zeros((5, 2)), np.zeros((4, 8))), ValueError, r"must be \(5, any\)"),
        (lambda h: hz.Gallery().add_all(["a", "b"], [b""]), ValueError, "2 ids have 1 entries"),
    ],
)
def test_faults_are_exceptions_that_name_the_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call(hz.Handle())


def test_a_long_batch_ends_at_ctrl_c_or_at_its_timeout(photo):
    """It would take a quarter of an hour."""
    handle, gallery, many = hz.Handle(), hz.Gallery(), [hz.Image(photo.read_bytes())] * 300_000
    # A job that a shell started in the background ignores it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        handle.rerank(many, many[:1], 1)
    with pytest.raises(hz.Interrupted, match="time limit"):
        gallery.add_all(list(map(str, range(len(many)))), many, timeout=0.05)
    with pytest.raises(TimeoutError):
        handle.rerank(many[:1], many[:1], timeout=0)
    assert len(gallery) == 0 and handle.rerank(many[:9], many[:1])["similarity"].min() > 0.6


def again(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("in_file", [False, True])
def test_a_gallery_works_and_pickles(tmp_path, pictures, photo, in_file):
    gallery = (
        hz.Gallery.open(tmp_path / "g.hz", create=True, profile="compact") if in_file else hz.Gallery(profile="compact")
    )
    gallery.add_all(["a", "b", "c"], pictures[:3], ["x", None, "z"])
    gallery.add(odd := os.fsdecode(b"\xd5"), pictures[3])
    gallery.add("a", pictures[0], "猫", replace=True)
    assert gallery.remove(["b", "absent"]) == 1
    gallery.save(tmp_path / "export")
    found = gallery.search([photo], 2)
    assert found[0][0][:2] == ("c", "z") and [hit.verified for hit in found[0]] == [True, False]
    for copy in (
        again(gallery),
        hz.Gallery.open(tmp_path / "export"),
        hz.Gallery.load((tmp_path / "export").read_bytes()),
    ):
        assert copy.labels() == {"c": "z", odd: None, "a": "猫"} and copy.search([photo], 2) == again(found)
    assert again(gallery.handle()).verify(photo, again(gallery.features("c"))).similarity == found[0][0].similarity


def test_handles_images_and_networks_parts_work_and_pickle(tmp_path, photo):
    handle, image = hz.Handle("shortlist = 7"), hz.Image(cv2.imread(str(photo)), "bgr", region=(5, 5, 200, 200))
    handle.set_camera(mask=np.tri(480, 640, dtype="u1"))
    assert (
        again(handle).extract(again(image)).to_bytes()
        == handle.extract(image).to_bytes()
        != hz.Handle().extract(image).to_bytes()
    )

    cells = np.random.default_rng(0).random((1, 8, 4, 5), "f4")
    rows, chw, hwc = cells[0].reshape(8, -1).T, hz.Map(cells, "chw"), hz.Map(cells[0].transpose(1, 2, 0), "hwc")
    assert hz.gem(again(chw)) == pytest.approx((rows**3).mean(0) ** (1 / 3)) == hz.gem(hwc)
    save_file(
        {"conv1.weight": np.ones((2, 8, 1, 1), "f4"), "conv2.weight": np.ones((1, 2, 1, 1), "f4")}, tmp_path / "head"
    )
    scores = again(hz.Attention(tmp_path / "head"))(chw)[0].ravel()
    assert scores == pytest.approx(2 * rows.sum(1)) and again(hz.Attention())(hwc)[1].ravel() == pytest.approx(
        np.linalg.norm(rows, axis=1)
    )
    hz.Pca.save_codebook(tmp_path / "pca", again(hz.Pca.fit(unit(rows), 3, 0.5)))
    pca, absent = hz.Pca.load_codebook(tmp_path / "pca")
    field = hz.receptive_field([[3, 2, 1]] * 5, 160)
    (boxes, centres), best = field.boxes(4, 5), hz.select(scores, 6)
    assert field == (63, 32, 31, 5) and absent is None and hz.suppress(boxes, scores, 1, 6).tolist() == best.tolist()
    dense = {"attention": tmp_path / "head", "receptive_field": field[:3]}
    features = hz.Handle(codebook=tmp_path / "pca", dense=dense).extract_maps(
        [again(hz.Level((160, 128), chw))], (160, 128)
    )
    assert features.descriptors[:6] == pytest.approx(pca.apply(rows[best], True), abs=1e-5)
    assert np.array_equal(features.keypoints[:6, :2], centres[best])
    features.save(tmp_path / "f.delf")
    read = hz.Features.from_delf(*((tmp_path / name).read_bytes() for name in ("f.delf", "f.delg_global")))
    assert np.array_equal(read.global_descriptor, features.global_descriptor) and np.array_equal(
        read.strengths, features.strengths
    )


def test_the_manuals_examples_run(root, tmp_path, monkeypatch, pictures, photo, capsys):
    monkeypatch.chdir(tmp_path)
    for name, source in {"a.jpg": pictures[0], "b.jpg": pictures[2], "photo.jpg": photo}.items():
        shutil.copy(source, name)
    manual = (root / "docs/python.md").read_text()
    examples = [code for code in re.findall(r"```python\n(.*?)```", manual, re.S) if "import ray" not in code]
    for code in examples:
        exec(code.replace("libhz_rerank.so.0", os.environ["HZ_LIBRARY"]), {})
        assert re.search(r"b\.jpg'? True", capsys.readouterr().out)
    assert len(examples) == 3
    exec(re.findall(r"```python\n(.*?)```", (root / "docs/toolbox.md").read_text(), re.S)[0], {})
    assert len(re.findall(r"\[ +0 +\d+ +\d+\]", capsys.readouterr().out)) == 2
