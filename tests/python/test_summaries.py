"""Aggregations of local features against numpy and scikit-learn, and their way through codebooks and galleries."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import norm
from sklearn.feature_extraction.text import TfidfTransformer

import hz_rerank as hz
from support import unit

WORDS, LENGTH = 12, 16
RNG = np.random.default_rng(0)
POINTS, ROWS = RNG.uniform(0, 99, (20, 40, 2)).astype("f4"), unit(RNG.normal(0, 1, (20, 40, LENGTH))).astype("f4")
IMAGES = [hz.Features.from_arrays(points, rows) for points, rows in zip(POINTS, ROWS, strict=True)]
BOXES = [[0, 0, 60, 70], [30, 20, 99, 99]]


def learned(folder, entries=IMAGES, labels=None, keys=(), **summary):
    hz.learn_codebook(folder / "codebook", entries, hz.Handle(summary=summary), labels)
    return hz.Handle(codebook=folder / "codebook", **dict(keys))


def safe_unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)


def hard(rows, centres):
    return np.eye(WORDS)[cdist(rows, centres).argmin(1)]


def residuals(rows, centres, shares):
    return (shares[..., None] * (rows[:, None] - centres)).sum(0)


def regional(image, centres, each_word):
    total = 0
    for x1, y1, x2, y2 in [*BOXES, [-1, -1, 100, 100]]:
        rows = ROWS[image][((POINTS[image] >= [x1, y1]) & (POINTS[image] <= [x2, y2])).all(1)]
        sums = each_word(residuals(rows, centres, hard(rows, centres)))
        total = total + sums / np.linalg.norm(sums)
    return total


def fisher(rows, vocabulary):
    means, deviations, weights = vocabulary[:, :LENGTH], np.sqrt(vocabulary[:, LENGTH:-1]), vocabulary[:, -1:]
    posteriors = softmax(norm.logpdf(rows[:, None], means, deviations).sum(2) + np.log(weights.T), 1)[..., None]
    z = (rows[:, None] - means) / deviations
    both = np.hstack(
        [(posteriors * z).sum(0) / np.sqrt(weights), (posteriors * (z**2 - 1)).sum(0) / np.sqrt(2 * weights)]
    )
    return np.sign(both) * np.sqrt(abs(both))


ORACLES = {
    "bof": lambda v: TfidfTransformer().fit_transform([hard(rows, v[:, :-1]).sum(0) for rows in ROWS]).toarray()[0],
    "vlad": lambda v: safe_unit(residuals(ROWS[0], v, hard(ROWS[0], v))),
    "netvlad": lambda v: unit(residuals(ROWS[0], v, softmax(-20 * cdist(ROWS[0], v, "sqeuclidean"), 1))),
    "fisher": lambda v: fisher(ROWS[0], v),
    "regional-vlad": lambda v: safe_unit(regional(0, v, lambda sums: sums)),
}


@pytest.mark.parametrize("method", ORACLES)
def test_each_vector_agrees_with_its_oracle(method, tmp_path):
    handle = learned(tmp_path, aggregation=method, words=WORDS)
    found = handle.extract(IMAGES[0], BOXES if "regional" in method else None).global_descriptor
    assert found == pytest.approx(unit(ORACLES[method](handle.vocabulary.astype(float)).ravel()), abs=1e-3)


@pytest.mark.parametrize("method", ["asmk", "regional-asmk"])
def test_the_selective_kernel_agrees_with_numpy(method, tmp_path):
    handle = learned(tmp_path, keys={"shortlist": 0}, aggregation=method, words=WORDS)
    centres, boxes = handle.vocabulary, BOXES if "regional" in method else None
    sums = [
        regional(i, centres, safe_unit) if boxes else residuals(r, centres, hard(r, centres))
        for i, r in enumerate(ROWS)
    ]
    signs, features = np.sign(sums), [handle.extract(image, boxes) for image in IMAGES]
    used = signs.any(2).sum(1)
    expected = (np.maximum((signs * signs[0]).mean(2), 0) ** 3).sum(1) / np.sqrt(used * used[0])
    assert np.sort(handle.rerank(features[:1], features)[0], order="index")["score"] == pytest.approx(
        expected, abs=1e-5
    )


SUMMARIES = [
    {"aggregation": "vlad"},
    {"aggregation": "regional-asmk", "words": 500},
    {"aggregation": "vlad", "whitening": "labels", "dimensions": 32, "subspaces": 16},
    {"aggregation": "fisher", "whitening": "verified"},
]


@pytest.mark.parametrize("summary", SUMMARIES)
def test_every_kind_of_gallery_carries_the_codebook_and_ranks_alike(summary, scenes, tmp_path):
    pictures, photos = sorted(scenes.glob("gallery/*/*.jpg"))[:8], sorted(scenes.glob("query/*/*.jpg"))[:6]
    labels = [path.parent.name for path in pictures + photos]
    handle, blank = learned(tmp_path, pictures + photos, labels, {"shortlist": 3}, **summary), np.zeros((99, 99), "u1")
    expected = handle.rerank([*photos, blank], [*pictures, blank])
    assert [labels[row["index"][0]] for row in expected[:-1]] == labels[8:] and expected["similarity"][-1, 0] < 0.6

    stored = hz.Gallery.open(tmp_path / "g.hz", create=True, codebook=tmp_path / "codebook")
    stored.add_all(list("012345678"), [*pictures, blank])
    asked = pickle.loads(pickle.dumps(handle.extract_all([*photos, blank])))
    (tmp_path / "codebook").unlink()
    for gallery in hz.Gallery.open(tmp_path / "g.hz", shortlist=3), hz.Gallery.load(stored.to_bytes(), shortlist=3):
        found = [
            [(int(hit.id), hit.similarity, hit.score, hit.inliers) for hit in row] for row in gallery.search(asked)
        ]
        assert found == expected.tolist() and gallery.search([gallery.features("2")])[0][0].id == "2"


def test_a_blank_image_has_no_code_and_matches_nothing(tmp_path):
    blank = hz.Features.from_arrays(np.zeros((0, 2)), np.zeros((0, LENGTH)))
    handle = learned(tmp_path, keys={"shortlist": 0}, aggregation="vlad", subspaces=8)
    assert not handle.rerank([blank], [*IMAGES, blank])["similarity"].any()
    gallery = hz.Gallery(codebook=tmp_path / "codebook", shortlist=0, rerank={"stages": ["dba", "superglobal"]})
    gallery.add_all(list(map(str, range(21))), [*IMAGES, blank])
    assert gallery.search([gallery.features("3")])[0][0].id == "3"


def test_a_quantised_gallery_keeps_codes_in_place_of_vectors(tmp_path):
    images = [hz.Features.from_arrays([[0, 0]], [[1.0]], global_descriptor=row) for row in RNG.normal(0, 1, (400, 256))]
    handle, gallery = learned(tmp_path, images, subspaces=8), hz.Gallery(codebook=tmp_path / "codebook", shortlist=0)
    empty = len(gallery.to_bytes())
    gallery.add_all(list(map(str, range(400))), images)
    assert (
        len(gallery.to_bytes()) - empty < 400 * 256 + 140_000
        and len(handle.extract(images[0]).global_descriptor) == 256
    )
    assert [row[0].id for row in gallery.search(images[:20])] == list(map(str, range(20)))


def test_what_cannot_work_is_an_error_that_says_what_to_do(scenes, tmp_path):
    with pytest.raises(hz.ConfigError, match="hz codebook"):
        hz.Handle(summary={"aggregation": "vlad"}).extract(IMAGES[0])
    with pytest.raises(hz.ConfigError, match="hz codebook"):
        hz.Gallery.open(tmp_path / "g.hz", create=True, summary={"aggregation": "vlad"})
    (tmp_path / "codebook").write_text("precious")
    with pytest.raises(hz.ArgumentError, match="not replaced"):
        learned(tmp_path, aggregation="vlad")
    (tmp_path / "codebook").unlink()
    assert not (tmp_path / "g.hz").exists()
    with pytest.raises(hz.IncompatibleError, match="no global descriptor"):
        learned(tmp_path, whitening="pca")
    handle = learned(tmp_path, aggregation="vlad")
    with pytest.raises(hz.IncompatibleError, match="another codebook"):
        hz.Handle().rerank([handle.extract(IMAGES[0])], IMAGES)
    with pytest.raises(hz.IncompatibleError, match="16 dimensions"):
        handle.extract(scenes / "gallery/scene-01/picture.jpg")
    with pytest.raises(hz.ConfigError, match="another .summary."):
        hz.Handle(codebook=tmp_path / "codebook", summary={"aggregation": "bof"})
