"""Re-ranking stages and votes, against numpy and hand-worked cases."""

import cv2
import numpy as np
import pytest

import hz_rerank as hz
from support import unit

RNG = np.random.default_rng(0)
VECTORS = unit(RNG.normal(0, 1, (5, 12))[np.arange(61) % 5] + RNG.normal(0, 0.9, (61, 12)))
QUERY, GALLERY, K = VECTORS[0], VECTORS[1:], 4
COSINES, AMONG = GALLERY @ QUERY, GALLERY @ GALLERY.T
NEAREST, NEIGHBOURS = np.argsort(-COSINES), np.argsort(-AMONG)[:, 1 : K + 1]


def wholes(vectors):
    return [hz.Features.from_arrays([[0, 0]], [[1.0]], global_descriptor=vector) for vector in vectors]


def ranked(stages, vectors=VECTORS, **keys):
    query, *gallery = wholes(vectors)
    return hz.Handle(shortlist=0, rerank={"stages": stages, "neighbours": K, "seeds": 6, **keys}).rerank(
        [query], gallery
    )[0]


def diffusion(cosines=COSINES):
    linked, source = np.zeros(AMONG.shape, bool), np.zeros(len(GALLERY))
    np.put_along_axis(linked, NEIGHBOURS, True, 1)
    weights, seeds = AMONG**3 * (linked | linked.T), np.argsort(-cosines)[:6]
    source[seeds] = cosines[seeds] ** 3
    return np.linalg.solve(np.eye(len(GALLERY)) - 0.9 * weights / np.sqrt(np.outer(*[weights.sum(1)] * 2)), source)


def superglobal():
    pool = np.vstack([GALLERY, QUERY])
    others = pool[np.argsort(-GALLERY @ pool.T)[:, 1 : K + 1]]
    refined = unit(GALLERY + 0.15 * np.einsum("id,ikd,ike->ie", GALLERY, others, others))
    return refined @ QUERY + GALLERY @ unit(refined[np.argsort(-refined @ QUERY)[:K]].max(0))


AVERAGE = GALLERY @ (QUERY + GALLERY[NEAREST[:K]].sum(0))
ORACLES = {
    "average-qe": AVERAGE,
    "alpha-qe": GALLERY @ (QUERY + COSINES[NEAREST[:K]] ** 3 @ GALLERY[NEAREST[:K]]),
    "dba": unit(GALLERY + np.array([0.8, 0.6, 0.4, 0.2]) @ GALLERY[NEIGHBOURS]) @ QUERY,
    "diffusion": diffusion(),
    "superglobal": superglobal(),
    "average-qe diffusion": diffusion(AVERAGE),
}


@pytest.mark.parametrize("chain", ORACLES)
def test_each_stage_agrees_with_numpy(chain):
    expected = 0.5 * ORACLES[chain] / abs(ORACLES[chain]).max()
    assert np.sort(ranked(chain.split()), order="index")["score"] == pytest.approx(expected, abs=1e-4)


def test_entries_past_the_depth_keep_their_order_below_the_others():
    for stage in "dba", "superglobal":
        order = ranked([stage], depth=9)["index"]
        assert set(order[:9]) == set(NEAREST[:9]) and (order[9:] == NEAREST[9:]).all()


def test_egt_follows_the_strongest_edges_and_takes_those_above_the_threshold_at_once():
    angles = np.radians([0, 10, -25, 24, 39, -32])
    circle = np.c_[np.cos(angles), np.sin(angles)]
    # The chain 10°, 24°, 39° has steps of under 25°, so it comes before -25°, unless that is taken with the first.
    assert ranked(["egt"], circle, neighbours=3)["index"].tolist() == [0, 2, 3, 1, 4]
    assert ranked(["egt"], circle, neighbours=3, threshold=np.cos(np.radians(26)))["index"].tolist() == [0, 2, 1, 4, 3]


@pytest.fixture(scope="module")
def strip(scenes):
    """Windows along a row of pictures, each overlapping only the next, and then unrelated pictures."""
    pictures = [
        cv2.resize(cv2.imread(str(path), 0), (640, 480)) for path in sorted(scenes.glob("gallery/*/*.jpg"))[:12]
    ]
    row = np.hstack(pictures[:3])
    return hz.Handle().extract_all([row[:, x : x + 640] for x in range(0, 1281, 320)] + pictures[3:])


@pytest.mark.parametrize("stage", ["inlier-diffusion", "inlier-egt", "verified-qe"])
def test_inliers_lead_to_what_the_query_does_not_show_and_never_verify_it(stage, strip):
    plain, found = (hz.Handle(rerank={"stages": stages}).rerank(strip[:1], strip[1:])[0] for stages in ([], [stage]))
    reach = 2 if stage == "verified-qe" else 4
    assert found["index"][:reach].tolist() == list(range(reach))
    assert found["similarity"][0] == plain["similarity"][0] > 0.6 > found["similarity"][1]


def test_a_stored_gallery_keeps_its_graph_current(strip, tmp_path):
    keys = {"rerank": {"stages": ["inlier-diffusion"]}}
    gallery, writer = (hz.Gallery.open(tmp_path / "g.hz", create=True, **keys) for _ in range(2))
    handle, held = hz.Handle(**keys), {}

    def check():
        expected = hz.Handle(**keys).rerank(strip[:1], held.values())
        assert (handle.rerank(strip[:1], held.values()) == expected).all()
        found = [
            (list(held).index(hit.id), hit.similarity, hit.score, hit.inliers)
            for hit in gallery.search(strip[:1], 99)[0]
        ]
        assert found == expected[0].tolist()
        return expected[0]["score"][1]

    held |= {str(index): strip[index] for index in (1, 3, 4, 5, 6, 7)}
    writer.add_all(list(held), held.values())
    broken = check()
    writer.add("2", held.setdefault("2", strip[2]))
    assert check() > broken
    del held["2"]
    writer.add("2", held.setdefault("2", strip[9]), replace=True)
    check()


def test_stages_that_cannot_work_say_so(strip):
    with pytest.raises(hz.ConfigError, match="superglobal needs global"):
        hz.Handle(rerank={"stages": ["superglobal"]}).rerank(strip[:1], strip)
    with pytest.raises(hz.ConfigError, match="whole gallery"):
        hz.Handle(rerank={"stages": ["dba"]}).rerank_shortlist(strip[0], strip)
    every = hz.Handle(rerank={"stages": ["alpha-qe", "dba", "diffusion", "egt", "inlier-diffusion"]})
    assert every.rerank([np.zeros((50, 50), "u1")], strip)["similarity"].max() < 0.6
    assert every.rerank(strip[:1], [], 1)["index"] == -1


def test_votes_and_credibility_match_hand_worked_cases():
    labels, shares = [0, 1, 1], [[1, 0, 0], [0.25, 0.5, 0.25], [1 / 3] * 3]
    entropy = np.log(3), np.log(3) - 1.5 * np.log(2)
    for method, weights in {"uniform": (1, 2), "cbw-e": entropy, "cbw-d": (2, 0.125)}.items():
        found = hz.vote(labels, shares, hz.Handle(vote={"method": method}))
        assert found == pytest.approx(np.array([*weights, 0]) / sum(weights), abs=1e-5)
    assert hz.credibility([[0, 0, 1], [0, 0, 0]], [0, 0, 1, 2, 5], 3) == pytest.approx([0.6, 0.2, 0])


@pytest.mark.parametrize("method", ["uniform", "cbw-e", "cbw-d", "prototype"])
def test_a_gallery_recognises_by_each_method_as_numpy_does(method):
    """Every entry has the query's local features, so all are verified and the cosines alone differ."""
    points, rows = RNG.uniform(0, 600, (60, 2)), RNG.normal(0, 1, (60, 32))
    query, *entries = (hz.Features.from_arrays(points, rows, global_descriptor=vector) for vector in VECTORS)
    labels, gallery = np.arange(1, 61) % 5, hz.Gallery(vote={"method": method, "neighbours": 15})
    gallery.add_all(list(map(str, range(60))), entries, list(map(str, labels)))
    powers = np.exp(VECTORS @ unit(np.eye(5)[labels].T @ GALLERY).T / 0.1)
    shares = powers / powers.sum(1, keepdims=True)
    theirs = -np.sort(-shares[1:][NEAREST[:15]])
    weights = {
        "cbw-e": np.log(5) + (theirs * np.log(theirs)).sum(1),
        "cbw-d": ((theirs[:, :1] - theirs[:, :3]) ** 2).sum(1),
    }
    votes = shares[0] if method == "prototype" else np.bincount(labels[NEAREST[:15]], weights.get(method))
    stranger = hz.Features.from_arrays(points, RNG.normal(0, 1, (60, 32)), global_descriptor=QUERY)
    known, unknown = gallery.recognize([query, stranger])
    assert (known.label, known.confidence) == (str(votes.argmax()), pytest.approx(votes.max() / votes.sum(), abs=1e-4))
    assert 0 < known.credibility <= 1 and unknown == (None, None, 0, 0)
