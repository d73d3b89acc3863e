"""The DELF rule against scipy's kd-tree and scikit-image's RANSAC."""

import numpy as np
import pytest

import peers
from hz_rerank import Features, Handle
from sets import project
from support import unit

DELG = "profile = 'delg'\n"
WARP = np.array([[0.8, 0.25, 40], [-0.2, 0.9, 90], [0, 0, 1]])


def generated(seed, related, noise_px=3.0, dimensions=40, count=500):
    """Keypoints on a grid, of which `related` are seen again, warped and among others."""
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 30, (2, count, 2)) * 32.0
    descriptors = unit(rng.normal(size=(2, count, dimensions)) * 0.9 ** np.arange(dimensions))
    points[1, :related] = project(WARP, points[0, :related]) + rng.normal(0, noise_px, (related, 2))
    descriptors[1, :related] = unit(
        descriptors[0, :related] + rng.normal(0, 0.3 / dimensions**0.5, (related, dimensions))
    )
    order = rng.permutation(count)
    return [
        peers.Sift(p.astype("f4"), d.astype("f4"))
        for p, d in ((points[0], descriptors[0]), (points[1, order], descriptors[1, order]))
    ]


def given(sides):
    return [Features.from_arrays(side.points, side.descriptors) for side in sides]


@pytest.fixture(params=["real", "strong", "noisy", "weak", "unrelated"])
def sides(request):
    if request.param != "real":
        related, noise_px, dimensions = {
            "strong": (300, 2, 128),
            "noisy": (300, 7, 40),
            "weak": (110, 3, 40),
            "unrelated": (0, 0, 64),
        }[request.param]
        return generated(1, related, noise_px, dimensions)
    paths = [request.getfixturevalue("data") / "delf" / f"1_{number}.delf" for number in (1, 2)]
    arrays = [(features.keypoints, features.descriptors) for features in Handle().extract_all(paths)]
    return [peers.Sift(keypoints[:, :2], descriptors) for keypoints, descriptors in arrays]


@pytest.mark.parametrize("search", ["exhaustive", "kdtree"])
@pytest.mark.parametrize("ratio_test", [False, True])
def test_putative_matches_are_scipys(sides, search, ratio_test):
    handle = Handle(DELG + f"[delf]\nsearch = '{search}'\nratio_test = {str(ratio_test).lower()}")
    expected = peers.delf_matches(*sides, ratio_test)
    assert len(expected) > 20 and handle.verify(*given(sides)).matches.tolist() == expected.tolist()


@pytest.mark.parametrize("model", ["affine", "homography"])
def test_inlier_counts_lie_within_scikit_images_spread(sides, model):
    matches, features = peers.delf_matches(*sides), given(sides)
    theirs = [peers.delf_inliers(*sides, matches, seed, model == "homography") for seed in range(12)]
    ours = [
        len(Handle(DELG + f"verify.seed = {seed}\ndelf.model = '{model}'").verify(*features).inliers)
        for seed in range(21)
    ]
    assert min(theirs) <= np.median(ours) <= max(theirs), (ours, theirs)


def test_real_delf_files_are_verified(data):
    assert Handle(DELG).verify(*(data / "delf" / f"1_{number}.delf" for number in (1, 2))).similarity > 0.6


def test_the_transform_leads_from_the_query_to_the_gallery_image():
    sides = generated(2, 300, 1.0)
    pair = Handle(DELG).verify(*given(sides))
    assert np.abs(project(pair.transform, sides[0].points) - project(WARP, sides[0].points)).max() < 1


def test_the_gallery_is_sorted_by_inliers_and_then_by_cosine():
    """Each entry is some of the query's own features, so its inliers are known. The last two miss the shortlist."""
    rng, counts = np.random.default_rng(3), [6, 30, 6, 3, 0, 19, 20, 50, 50]
    points, descriptors = rng.uniform(0, 900, (50, 2)), unit(rng.normal(size=(50, 128)))
    cosines = [0.5, 0.1, 0.7, 0.9, 0.8, 0.3, 0.2, -0.4, -0.1]
    gallery = [
        Features.from_arrays(points[:n], descriptors[:n], global_descriptor=np.array([x, (1 - x * x) ** 0.5]))
        for n, x in zip(counts, cosines, strict=True)
    ]
    query = [Features.from_arrays(points, descriptors, global_descriptor=np.array([1.0, 0]))]
    row = Handle(DELG + "shortlist = 7").rerank(query, gallery)[0]
    assert row["index"].tolist() == [1, 6, 5, 2, 0, 3, 4, 8, 7]
    assert row["inliers"].tolist() == [30, 20, 19, 6, 6, 0, 0, 0, 0]
    assert (row["similarity"] > 0.6).tolist() == [True] * 2 + [False] * 7 and (np.diff(row["similarity"]) <= 0).all()
    plain = Handle(DELG + "shortlist = 0").rerank(query, gallery)[0]
    assert plain["similarity"] == pytest.approx(np.clip(sorted(cosines, reverse=True), 0, 1))
    # With no global descriptor, the shortlist holds everything.
    assert (
        Handle(DELG + "shortlist = 1").rerank([Features.from_arrays(points, descriptors)], gallery)[0]["inliers"].sum()
        == 181
    )


def test_descriptors_that_the_rule_cannot_judge_are_an_error():
    sides = generated(4, 300)
    long = [Features.from_arrays(side.points, 512 * side.descriptors) for side in sides]
    with pytest.raises(RuntimeError, match="512 long.*ratio_test"):
        Handle(DELG).verify(*long)
    for remedy in ("ratio_test = true", "max_distance = 460"):
        assert Handle(DELG + f"delf.{remedy}").verify(*long).similarity > 0.6
    with pytest.raises(RuntimeError, match="40 dimensions cannot be compared with .* 64"):
        Handle(DELG).verify(given(sides)[0], given(generated(4, 0, dimensions=64))[0])


@pytest.mark.parametrize("search", ["exhaustive", "kdtree"])
def test_duplicate_and_axis_aligned_features_do_no_harm(search):
    handle, line = Handle(DELG + f"delf.search = '{search}'"), np.c_[np.arange(300), np.zeros(300)]
    for descriptors in (np.ones((300, 16)) / 4, np.eye(16)[np.arange(300) % 2], np.zeros((300, 16))):
        features = Features.from_arrays(line, descriptors)
        pair = handle.verify(features, features)
        assert pair.matches[:, 1].max() <= 1 and len(pair.matches) == 300 and pair.similarity == 0
