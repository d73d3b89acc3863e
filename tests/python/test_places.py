"""Upright features, the profile places, and a caller's own network beside built-in features."""

import re
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file

import hz_rerank as hz
import networks
from sets import TruthSet
from support import random_dinov2, run, saved, unit

UPRIGHT = "extract.upright = true\n"
MODEL = "facebook/dinov2-small"


@pytest.fixture(scope="module")
def pictures(scenes):
    return [cv2.imread(str(path), 0) for path in sorted(scenes.glob("gallery/*/*.jpg"))[:6]]


def moved(picture):
    """What a level camera sees from a little nearer and to the side."""
    return cv2.resize(picture[30:-20, 70:], None, fx=0.9, fy=0.9)


@pytest.fixture(scope="module")
def places(from_hub, target):
    from_hub(MODEL)
    return f"profile = 'places'\nnetwork.cache_dir = '{target}/models'\n"


@pytest.mark.parametrize("profile", ["builtin", "compact"])
def test_upright_features_verify_level_views_and_neither_turned_nor_mirrored_ones(pictures, profile):
    handle = hz.Handle(UPRIGHT, profile=profile)
    rows = handle.rerank([moved(picture) for picture in pictures], pictures)
    assert rows["index"][:, 0].tolist() == list(range(6)) and hz.is_verified(rows).sum(1).tolist() == [1] * 6
    for change in (np.rot90, np.fliplr):
        assert not hz.is_verified(handle.rerank([change(picture).copy() for picture in pictures], pictures)).any()
    assert np.abs(handle.extract(pictures[0]).keypoints[:, 3] - np.pi / 2).max() < 0.5


def test_a_gallery_remembers_upright_and_refuses_oriented_features(pictures, tmp_path):
    hz.Gallery.open(path := tmp_path / "g.hz", UPRIGHT, create=True).add_all(list("abcdef"), pictures)
    for gallery in (hz.Gallery.open(path), hz.Gallery.load(hz.Gallery.open(path).to_bytes())):
        best = gallery.search([moved(pictures[2])])[0][0]
        assert best.id == "c" and best.verified and gallery.features("c").upright
        assert [found.id for found in gallery.locate(np.hstack(pictures[4:]))] in (["e", "f"], ["f", "e"])
        with pytest.raises(hz.IncompatibleError, match="extract.upright"):
            gallery.search([hz.Handle().extract(pictures[2])])
    with pytest.raises(hz.ConfigError, match="extract.upright"):
        hz.Gallery.open(path, "extract.upright = false")


def test_a_gallery_remembers_that_places_was_not_upright(tmp_path):
    hz.Gallery.open(path := tmp_path / "g.hz", "profile = 'places'\nextract.upright = false", create=True)
    assert "upright = false" in hz.Gallery.open(path).handle().config


def test_an_own_global_descriptor_joins_the_score_and_is_stored_once(pictures, tmp_path):
    gallery = hz.Gallery.open(path := tmp_path / "g.hz", create=True, global_weight=0.5)
    handle, wholes = gallery.handle(), unit(np.random.default_rng(0).uniform(size=(7, 40))).astype("f4")
    query, *entries = (handle.attach(*both) for both in zip([moved(pictures[0]), *pictures], wholes, strict=True))
    gallery.add_all(list("012345"), entries)
    plain = np.sort(handle.rerank([moved(pictures[0])], pictures)[0], order="index")
    hits = sorted(gallery.search([query])[0])
    assert [hit.score for hit in hits] == pytest.approx((plain["score"] ** 0.5 + 0.5 * wholes[1:] @ wholes[0]) ** 2)
    assert hits[0].similarity == plain["similarity"][0] > 0.6
    assert np.array_equal(gallery.features("3").global_descriptor, wholes[4])
    with closing(sqlite3.connect(path)) as database:
        stored = b"".join(
            map(b"".join, database.execute("SELECT summary, file FROM summaries JOIN features USING (key)"))
        )
    assert stored.count(wholes[4].tobytes()) == gallery.to_bytes().count(wholes[4].tobytes()) == 1


def tokens(seed, dimensions=48, size=(640, 480)):
    """A grid of random tokens over a picture."""
    points = (np.mgrid[:24, :18].reshape(2, -1).T + 0.5) * np.divide(size, (24, 18)) - 0.5
    rows = np.random.default_rng(seed).normal(size=(len(points), dimensions))
    return hz.Features.from_arrays(points, rows, size=size)


def test_tokens_order_the_refused_and_never_verify_by_themselves(pictures):
    handle = hz.Handle(UPRIGHT)
    query = handle.attach(pictures[0], tokens(0))
    for alike in range(1, 6):
        # The size that the caller's network saw does not matter.
        own = [tokens(0, size=(336, 252)) if index == alike else tokens(index) for index in range(1, 6)]
        row = handle.rerank([query], map(handle.attach, pictures[1:], own))[0]
        assert row["index"][0] == alike - 1 and not hz.is_verified(row).any()


def test_tokens_are_saved_and_those_that_cannot_be_compared_are_refused(pictures):
    handle = hz.Handle(UPRIGHT)
    features, other = handle.attach(pictures[0], tokens(0)), handle.attach(moved(pictures[0]), tokens(0))
    again = hz.Features.from_bytes(features.to_bytes())
    assert (
        again.token_count == 432 and handle.verify(other, again).similarity == handle.verify(other, features).similarity
    )
    assert handle.attach(handle.extract(pictures[0]), tokens(0)).keypoints.tobytes() == features.keypoints.tobytes()
    assert handle.verify(moved(pictures[0]), features).verified
    with pytest.raises(hz.IncompatibleError, match="tokens of 48 and 32"):
        handle.verify(features, handle.attach(pictures[0], tokens(0, 32)))
    with pytest.raises(hz.ArgumentError, match="not built-in"):
        handle.attach(tokens(0), tokens(0))
    with pytest.raises(hz.ArgumentError, match="float descriptors"):
        handle.attach(pictures[0], features)


def test_the_command_learns_a_pca_of_tokens(target, scenes, pictures, tmp_path):
    model, codebook = saved(tmp_path, random_dinov2()), tmp_path / "mine"
    options = "--set", "profile=places", "--set", f"network.model={model}"
    run(target / "release/hz", "codebook", scenes / "gallery", "--out", codebook, *options)
    local, whole = hz.Pca.load_codebook(codebook)
    assert local.matrix.shape == (48, 128) and whole is None
    plain, own = (
        hz.Handle(profile="places", network={"model": model}, **more) for more in ({}, {"codebook": codebook})
    )
    assert own.verify(moved(pictures[0]), pictures[0]).verified
    with pytest.raises(hz.IncompatibleError, match="different codebooks"):
        own.verify(plain.extract(pictures[0]), pictures[0])


def test_the_manuals_recipe_for_onnxruntime_gives_what_the_built_in_network_does(root, places, from_hub, scenes):
    recipe = re.search(
        r"## Your own network beside built-in features.*?```python\n(.*?)```",
        (root / "docs/networks.md").read_text(),
        re.S,
    )[1]
    session = networks.session(networks.dinov2(load_file(from_hub(MODEL) / "model.safetensors"), 252, 336))
    handle, picture = (
        hz.Handle(places + "network.precision = 'f32'"),
        cv2.imread(str(scenes / "gallery/scene-00/picture.jpg")),
    )
    pixels = networks.feed(cv2.resize(picture, (336, 252), interpolation=cv2.INTER_AREA))["image"]
    names = {"hz": hz, "handle": handle, "session": session, "pixels": pixels, "photo": hz.Image(picture, "bgr")}
    exec(recipe, names)
    assert handle.seconds["network"] == 0
    own, builtin = names["features"], handle.extract(names["photo"])
    assert (
        own.token_count == builtin.token_count == 24 * 18 and own.global_descriptor @ builtin.global_descriptor > 0.99
    )
    view = hz.Image(moved(picture), "bgr")
    assert handle.verify(view, own).similarity == pytest.approx(handle.verify(view, builtin).similarity, abs=0.005)


@pytest.mark.parametrize(
    ("name", "has_network", "floors"),
    [("night", False, (0.63, 0.8, 0.7)), ("night", True, (0.82, 0.9, 0.82)), ("wide", True, (0.85, 0.77, 0.05))],
)
def test_places_whose_look_has_changed_are_found(request, data, name, has_network, floors):
    """The built-in decision has learned from these sets, so the floors only guard against a fall."""
    images = TruthSet.under(data / name)
    results = hz.Handle(request.getfixturevalue("places") if has_network else UPRIGHT).rerank(
        images.queries, images.gallery
    )
    found = images.figures(results["index"], hz.is_verified(results))
    assert np.greater_equal((found.map, found.rank1, found.accuracy), floors).all() and found.false_alarm_rate <= 0.05
