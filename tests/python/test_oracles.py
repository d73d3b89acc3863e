"""The library against OpenCV, scikit-image, scipy, numpy and Pillow."""

import cv2
import numpy as np
import PIL.Image
import pytest
from PIL import ImageOps
from scipy.spatial import cKDTree
from skimage import transform as sk

import peers
import run as benchmark
from hz_rerank import Features, Handle, fit_points
from sets import overlap_error, project

SHAPES = [(480, 640), (480, 640)]
MODELS = {
    "similarity": (sk.SimilarityTransform, [[0.6, -0.8, 300], [0.8, 0.6, -20], [0, 0, 1]]),
    "affine": (sk.AffineTransform, [[0.9, 0.3, 7], [0.1, 0.7, 5], [0, 0, 1]]),
    "homography": (sk.ProjectiveTransform, [[0.9, 0.1, 12], [-0.2, 1.1, 30], [4e-4, -3e-4, 1]]),
}


def pictures(scenes, count):
    """Each class's photo and its picture."""
    names = [f"scene-{number:02}" for number in range(count)]
    return [scenes / "query" / n / "photo-0.jpg" for n in names], [
        scenes / "gallery" / n / "picture.jpg" for n in names
    ]


@pytest.mark.parametrize("model", MODELS)
def test_a_fit_is_scikit_images_least_squares_on_the_inliers(model):
    estimator, truth = MODELS[model]
    rng = np.random.default_rng(1)
    source = rng.uniform(0, [640, 480], (200, 2)).astype("f4")
    target = (project(np.array(truth), source) + rng.normal(0, 0.5, (200, 2))).astype("f4")
    target[120:] += rng.uniform(20, 200, (80, 2))
    found, mask, _ = fit_points(source, target, model, 3.0)
    assert mask.tolist() == [True] * 120 + [False] * 80
    expected = estimator.from_estimate(source[:120].astype(float), target[:120].astype(float))
    assert overlap_error(found, expected.params, SHAPES) < 0.01


def test_inliers_are_mutual_nearest_neighbours_by_scipy(scenes):
    handle = Handle()
    query, image = (peers.root_sift(paths[0]) for paths in pictures(scenes, 1))
    pair = handle.verify(*(Features.from_arrays(sift.points, sift.descriptors) for sift in (query, image)))
    forward = cKDTree(image.descriptors).query(query.descriptors)[1]
    backward = cKDTree(query.descriptors).query(image.descriptors)[1]
    first, second = pair.inliers.T
    # Rounding to int8 may turn a near tie.
    assert len(first) > 100 and np.mean((forward[first] == second) & (backward[second] == first)) > 0.98


def test_keypoints_have_the_places_sizes_and_angles_of_opencvs(scenes):
    gray = peers.read_gray(pictures(scenes, 1)[1][0])
    ours = Handle().extract_all([gray])[0].keypoints
    detected = cv2.SIFT.create(enable_precise_upscale=True).detect(gray)
    theirs = np.array([(*k.pt, k.size / 2, np.radians(k.angle)) for k in detected if k.size > 4])
    distances, nearest = cKDTree(ours[:, :2]).query(theirs[:, :2])
    close = distances < 1
    ours, theirs = ours[nearest[close]], theirs[close]
    assert close.mean() > 0.5 and np.abs(np.median(ours[:, :2] - theirs[:, :2], axis=0)).max() < 0.05
    assert 0.95 < np.median(ours[:, 2] / theirs[:, 2]) < 1.05
    # A dark blob's angle is that of the negative image, half a turn from OpenCV's.
    assert np.median(np.abs(np.sin(ours[:, 3] - theirs[:, 3]))) < 0.25


@pytest.mark.parametrize("framed", [False, True])
@pytest.mark.parametrize("detector", [cv2.SIFT.create(1000), cv2.ORB.create(1000)], ids=["SIFT", "ORB"])
def test_opencvs_own_features_verify_true_pairs_alone(scenes, detector, framed):
    def features(path):
        keypoints, descriptors = detector.detectAndCompute(peers.read_gray(path), None)
        frames = np.array([(k.size, np.radians(k.angle)) for k in keypoints]).T if framed else ()
        return Features.from_arrays(
            np.array([k.pt for k in keypoints]), descriptors, **dict(zip(("scales", "angles"), frames, strict=False))
        )

    results = Handle().rerank(*([features(path) for path in paths] for paths in pictures(scenes, 12)))
    assert ((results["similarity"] > 0.6) == (results["index"] == np.arange(12)[:, None])).all()


def test_the_shortlist_score_of_global_descriptors_is_numpys_cosine():
    vectors = np.random.default_rng(2).normal(0.5, 1, (9, 300))
    features = [
        Features.from_arrays(np.zeros((0, 2)), np.zeros((0, 8)), global_descriptor=vector) for vector in vectors
    ]
    row = Handle("shortlist = 0").rerank(features[:1], features[1:])[0]
    cosines = vectors[1:] @ vectors[0] / np.linalg.norm(vectors[1:], axis=1) / np.linalg.norm(vectors[0])
    assert row["index"].tolist() == np.argsort(-cosines).tolist()
    assert row["similarity"] == pytest.approx(np.sort(cosines)[::-1], abs=1e-6)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {"progressive": True}),
        ("RGB", {"subsampling": 0}),
        ("RGB", {"keep_rgb": True}),
        ("RGB", {"restart_marker_rows": 1}),
        ("L", {"progressive": True}),
        ("CMYK", {}),
    ],
)
@pytest.mark.parametrize("size", [(640, 480), (3001, 2251)])
def test_a_jpeg_shows_what_pillow_sees(scenes, tmp_path, mode, options, size):
    exif = PIL.Image.Exif()
    exif[0x0112] = 7
    path = tmp_path / "variant.jpg"
    PIL.Image.open(pictures(scenes, 1)[1][0]).resize(size).convert(mode).save(path, quality=92, exif=exif, **options)
    seen = np.asarray(ImageOps.exif_transpose(PIL.Image.open(path)).convert("L"))
    pair = Handle().verify(path, seen)
    assert len(pair.inliers) > 700 and overlap_error(pair.transform, np.eye(3), [seen.shape] * 2) < size[0] / 1e4


def test_every_sample_file_shows_what_pillow_sees(data):
    """A match picture beside a blank image is the decoded image itself."""
    handle, blank, paths = Handle(), np.zeros((32, 32), "u1"), sorted(data.glob("image-files/*/*.[jp][pn]g"))
    for path in paths:
        seen = ImageOps.exif_transpose(PIL.Image.open(path))
        if seen.mode == "I;16":
            deep = np.asarray(seen)
            opaque = 255 * (deep != seen.info.get("transparency", -1))
            seen = PIL.Image.fromarray(np.dstack([deep >> 8, opaque]).astype("u1"))
        ours, theirs = (handle.draw(entry, blank)[0].astype(int) for entry in (path, seen.convert("RGBA")))
        assert ours.shape == theirs.shape and abs(ours - theirs).mean() < 1, path
        assert min(seen.size) < 16 or ours.std() > 5, path
    assert len(paths) > 200


def test_every_instruction_set_gives_the_same_features_and_results(scenes, monkeypatch):
    queries, gallery = (paths for paths in pictures(scenes, 6))
    names = ["avx512", "avx2", "portable"]
    outcomes = []
    for name in names[names.index(Handle().simd) :]:
        monkeypatch.setenv("HZ_SIMD", name)
        handle = Handle()
        assert handle.simd == name
        arrays = [
            (first := handle.extract_all(queries)[0]).keypoints,
            first.descriptors,
            handle.rerank(queries, gallery),
        ]
        outcomes.append([array.tobytes() for array in arrays])
    assert all(outcome == outcomes[0] for outcome in outcomes)


def test_no_fewer_planar_homographies_are_right_than_with_opencv(data):
    ours, *theirs = (benchmark.planar_errors(data) < 3).sum(0)
    assert ours >= max(37, *theirs)
