"""Clustering, whitening, quantising and searching arrays, against scikit-learn, scipy and faiss."""

import faiss
import numpy as np
import pytest
import scipy.linalg
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

import hz_rerank as hz
from support import unit


def blobs(count=1200, dimensions=20, centres=6, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % centres
    noise = rng.normal(0, 1, (count, dimensions)) * rng.uniform(0.3, 1.5, dimensions)
    return (rng.normal(0, 2, (centres, dimensions))[labels] + noise).astype("f4"), labels


def test_kmeans_ends_where_scikit_learn_would_stay_and_is_as_good():
    points = blobs()[0] + 1000
    centres = hz.kmeans(points, 6)
    assert KMeans(6, init=centres, n_init=1).fit(points.astype(float)).cluster_centers_ == pytest.approx(
        centres, abs=0.1
    )
    points = np.random.default_rng(0).random((3000, 9), "f4")
    ours = ((points[:, None] - hz.kmeans(points, 50)) ** 2).sum(2).min(1).sum()
    assert ours < 1.02 * KMeans(50, init="random", n_init=1, random_state=0).fit(points).inertia_


def test_kmeans_follows_its_seed_alone_and_survives_equal_points():
    points = blobs()[0]
    one, many, other = (
        hz.kmeans(points, 9, hz.Handle(threads=t, summary={"seed": s})) for t, s in [(1, 0), (5, 0), (1, 1)]
    )
    assert (one == many).all() and (one != other).any()
    assert hz.kmeans(np.ones((50, 3)), 4) == pytest.approx(np.ones((4, 3)))
    with pytest.raises(hz.ArgumentError, match="3 vectors are too few for 4"):
        hz.kmeans(points[:3], 4)


def test_a_mixture_is_one_that_scikit_learn_would_keep():
    points = blobs(centres=3)[0]
    weights, means, variances = hz.fit_mixture(points, 3)
    start = {"weights_init": weights / weights.sum(dtype=float), "means_init": means, "precisions_init": 1 / variances}
    theirs = GaussianMixture(3, covariance_type="diag", max_iter=2, tol=1e9, **start).fit(points.astype(float))
    assert theirs.means_ == pytest.approx(means, abs=0.03) and theirs.weights_ == pytest.approx(weights, abs=0.01)
    assert theirs.covariances_ == pytest.approx(variances, rel=0.03)


@pytest.mark.parametrize("simd", ["", "portable"])
@pytest.mark.parametrize("queries", [1, 5, 33, 300])
def test_exact_and_quantised_search_agree_with_faiss(queries, simd, monkeypatch):
    monkeypatch.setenv("HZ_SIMD", simd)
    handle, gallery, asked = hz.Handle(threads=3), blobs(5003, 40)[0], blobs(queries, 40, seed=1)[0]
    (flat := faiss.IndexFlatIP(40)).add(unit(gallery))
    found, (cosines, indices) = hz.search(asked, gallery, 7, handle), flat.search(unit(asked), 7)
    assert found["score"] == pytest.approx(cosines, abs=1e-5) and (found["index"] == indices).mean() > 0.99

    for subspaces in (8, 20):
        ours, theirs = hz.Quantizer.fit(unit(gallery[:1000]), subspaces, handle), faiss.IndexPQ(40, subspaces, 8)
        faiss.copy_array_to_vector(
            ours.centroids.reshape(256, subspaces, -1).transpose(1, 0, 2).ravel(), theirs.pq.centroids
        )
        theirs.is_trained = True
        theirs.add(unit(gallery))
        codes = theirs.sa_encode(unit(gallery))
        assert (ours.encode(unit(gallery), handle) == codes).mean() > 0.999
        found, (squares, indices) = ours.search(unit(asked), codes, 7, handle), theirs.search(unit(asked), 7)
        assert found["score"] == pytest.approx(1 - squares / 2, abs=1e-5) and (found["index"] == indices).mean() > 0.99


def test_ties_go_to_the_lower_index_rows_are_padded_and_nan_is_named():
    gallery = np.array([[0, 0], [2, 0], [1, 0], [-1, 0]] * 700, "f4")
    assert (hz.search([[3, 0]] * 8, gallery, 4)["index"] == [1, 2, 5, 6]).all()
    assert hz.search([[3, 0]], gallery[:4], 5)["index"].tolist() == [[1, 2, 0, 3, -1]]
    assert hz.search([[3, 0]], gallery[:0], 1)["index"].tolist() == [[-1]]
    gallery[1234, 1] = np.nan
    with pytest.raises(hz.ArgumentError, match=r"gallery\[1234\]"):
        hz.search([[3, 0]], gallery)
    with pytest.raises(hz.ArgumentError, match="into 3 equal subspaces"):
        hz.Quantizer.fit(np.ones((300, 8)), 3)


def test_supervised_whitening_solves_the_generalised_eigenproblem():
    points, labels = blobs(60, 8, 10)
    pairs = np.argwhere((labels[:, None] == labels) & ~np.eye(60, dtype=bool))
    differences = (points[pairs[:, 0]] - points[pairs[:, 1]]).astype(float)
    expected = scipy.linalg.eigh(np.cov(points.T), differences.T @ differences / len(pairs))[1].T[::-1][:4]
    for given in {"pairs": pairs}, {"labels": labels.tolist()}:
        found = hz.Pca.supervised(points, 4, shrinkage=0, **given).matrix
        assert found * np.sign((found * expected).sum(1))[:, None] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(hz.ArgumentError, match="no pair"):
        hz.Pca.supervised(points, 4, labels=range(60))
