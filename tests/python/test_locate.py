"""Locating, and the outlines of hits, against the places where OpenCV has pasted the objects."""

import json
import shutil
from collections import Counter

import cv2
import numpy as np
import PIL.Image
import pytest

import compose
import hz_rerank
import objects
from sets import project
from support import random_resnet, run, saved

# The scene, the centre, the longer side and the angle of each object. The last lies on the one before it.
PLACES = [(1, (260, 220), 380, 0.2), (1, (700, 200), 300, -2), (2, (1100, 250), 340, 0), (2, (1450, 250), 340, 0)]
PLACES += [(3, (600, 820), 900, 0.05), (4, (880, 1000), 260, 1)]


def picture(scenes, number):
    return scenes / f"gallery/scene-{number:02}/picture.jpg"


def gallery_of(scenes, **keys):
    gallery, numbers = hz_rerank.Gallery(**keys), range(1, 13)
    gallery.add_all([str(number) for number in numbers], [picture(scenes, number) for number in numbers])
    return gallery


@pytest.fixture(scope="module")
def gallery(scenes):
    return gallery_of(scenes)


@pytest.fixture(scope="module")
def shelf(scenes):
    """A photo, and the id and outline of each object in it."""
    photo, truth = compose.resized(compose.read(picture(scenes, 30)), 1700, 1250), []
    for number, *pose in PLACES:
        truth.append((str(number), compose.pose(image := compose.read(picture(scenes, number)), *pose)))
        compose.paste(photo, image, truth[-1][1])
    return photo, truth


def assert_located(found, truth, tolerance_px=2):
    assert sorted(own.id for own in found) == sorted(id for id, _ in truth)
    for id, outline in truth:
        assert min(np.abs(own.outline - outline).max() for own in found if own.id == id) < tolerance_px


@pytest.mark.parametrize("profile", ["builtin", "compact"])
def test_every_instance_is_found_with_its_outline_and_transform(scenes, shelf, profile):
    photo, truth = shelf
    found = gallery_of(scenes, profile=profile).locate(hz_rerank.Image(photo, "bgr"))
    assert_located(found, truth, 2 if profile == "builtin" else 4)
    assert not found.partial and [own.similarity for own in found] == sorted(own.similarity for own in found)[::-1]
    for own in found:
        corners = compose.corners(compose.read(picture(scenes, int(own.id))))
        assert own.similarity > 0.6 and project(own.transform, own.outline) == pytest.approx(corners, abs=0.01)


def test_threads_and_the_kind_of_gallery_change_nothing(scenes, gallery, shelf):
    file = compose.jpeg(shelf[0])
    others = gallery_of(scenes, threads=1), hz_rerank.Gallery.load(gallery.to_bytes(), threads=3)
    first, *rest = ([(o.id, o.similarity, o.outline.tolist()) for o in own.locate(file)] for own in (gallery, *others))
    assert rest == [first] * 2


def test_outlines_are_in_the_upright_photo_whatever_its_orientation_or_region(gallery, shelf, tmp_path):
    photo, truth = shelf
    exif = PIL.Image.Exif()
    exif[274] = 5
    PIL.Image.fromarray(photo[..., ::-1].transpose(1, 0, 2)).save(tmp_path / "turned.jpg", quality=92, exif=exif)
    assert_located(gallery.locate(tmp_path / "turned.jpg"), truth)
    assert_located(gallery.locate(hz_rerank.Image(photo, "bgr", region=(900, 40, 790, 420))), truth[2:4])


def test_features_of_full_detail_do_as_a_photo(gallery, shelf):
    assert_located(
        gallery.locate(hz_rerank.Handle(detail="full").extract(hz_rerank.Image(shelf[0], "bgr"))), shelf[1], 4
    )


def test_a_place_has_one_winner_among_copies_and_look_alikes(scenes, shelf):
    gallery, image = hz_rerank.Gallery(), compose.read(picture(scenes, 2))
    entries = hz_rerank.Image(image, "rgb"), hz_rerank.Image(image, "bgr"), compose.jpeg(image[20:-20, 30:], 30)
    gallery.add_all(["other colours", "2", "poor copy"], entries)
    found = gallery.locate(hz_rerank.Image(shelf[0], "bgr"))
    assert len(found) == 2 and {own.id for own in found} <= {"2", "poor copy"}


@pytest.mark.parametrize("side", [500, 1200])
def test_details_of_an_entry_give_way_to_the_whole(scenes, side):
    image, gallery = compose.read(picture(scenes, 5)), hz_rerank.Gallery()
    for id, part in (
        ("top", image[:240]),
        ("whole", image),
        ("bottom", image[240:]),
        ("middle", image[150:330, 200:440]),
    ):
        gallery.add(id, compose.jpeg(part))
    photo = compose.resized(compose.read(picture(scenes, 30)), 1400, 1050)
    compose.paste(photo, image, compose.pose(image, (700, 525), side, 0.05))
    assert [own.id for own in gallery.locate(compose.jpeg(photo))] == ["whole"]


def test_neighbours_are_found_though_the_entrys_margins_overlap(scenes):
    image, gallery = compose.resized(compose.read(picture(scenes, 5)), 200, 400), hz_rerank.Gallery()
    gallery.add("carton", hz_rerank.Image(np.pad(image, ((20, 20), (250, 250), (0, 0)), constant_values=255), "bgr"))
    assert len(gallery.locate(hz_rerank.Image(np.tile(image, (1, 5, 1)), "bgr"))) == 5


def test_nothing_is_found_in_strangers_blanks_and_slivers(scenes, gallery):
    noise = np.random.default_rng(0).integers(0, 255, (20, 5000), "u1")
    for query in picture(scenes, 20), np.zeros((480, 640), "u1"), np.zeros((1, 1), "u1"), noise:
        assert gallery.locate(query) == []
    assert hz_rerank.Gallery().locate(picture(scenes, 1)) == []
    with pytest.raises(hz_rerank.ConfigError, match="shortlist = 0"):
        hz_rerank.Gallery(shortlist=0).locate(picture(scenes, 1))


def test_a_time_limit_gives_an_error_or_what_was_found_so_far(gallery, shelf):
    photo, counts = hz_rerank.Image(shelf[0], "bgr"), []
    with pytest.raises(hz_rerank.Interrupted):
        gallery.locate(photo, timeout=1e-4)
    for timeout in 1e-4 * 1.3 ** np.arange(60):
        found = gallery.locate(photo, timeout=timeout, partial=True)
        counts.append(len(found))
        assert {own.id for own in found} <= set("1234")
        if not found.partial:
            break
    assert counts[0] == 0 and counts[-1] == len(PLACES) and not found.partial


def test_features_from_a_network_give_the_best_entry_of_the_whole_photo(scenes, tmp_path):
    gallery = gallery_of(scenes, profile="delg", network={"model": saved(tmp_path, random_resnet())})
    assert_located(gallery.locate(picture(scenes, 3)), [("3", compose.corners(compose.read(picture(scenes, 3))))])


def test_a_gallery_of_aggregated_descriptors_locates_too(scenes, shelf, tmp_path):
    learner = hz_rerank.Handle(summary={"aggregation": "vlad", "words": 16})
    hz_rerank.learn_codebook(tmp_path / "vlad", [picture(scenes, number) for number in range(20)], learner)
    assert_located(gallery_of(scenes, codebook=tmp_path / "vlad").locate(hz_rerank.Image(shelf[0], "bgr")), shelf[1])


def test_a_hit_has_its_outline_if_it_has_inliers(scenes, gallery):
    image, photo = compose.read(picture(scenes, 7)), compose.read(picture(scenes, 30))
    compose.paste(photo, image, outline := compose.pose(image, (330, 230), 400, 2.5, np.eye(4, 2) * 0.06))
    best, *others = gallery.search([hz_rerank.Image(photo, "bgr")], 12)[0]
    assert best.id == "7" and best.outline == pytest.approx(outline, abs=2)
    assert all((hit.outline is None) == (hit.inliers == 0) for hit in others) and others[-1].outline is None


def test_the_command_prints_and_draws_them(hz, scenes, shelf, tmp_path):
    for number in range(1, 7):
        shutil.copytree(picture(scenes, number).parent, tmp_path / f"g/{number}")
    (photo := tmp_path / "shelf.jpg").write_bytes(compose.jpeg(shelf[0]))
    (tmp_path / "bad.jpg").write_text("no image")
    report = json.loads(run(hz, "locate", tmp_path / "g", tmp_path / "bad.jpg", photo, "--json", status=3).stdout)
    ((query, found),) = ((answer["query"], answer["objects"]) for answer in report["queries"])
    assert (
        query == str(photo) and sorted(own["label"] for own in found) == list("112234") and len(report["failed"]) == 1
    )
    assert next(own["outline"] for own in found if own["label"] == "4") == pytest.approx(shelf[1][-1][1], abs=2)
    assert "6 objects" in run(hz, "locate", tmp_path / "g", photo, "--draw", tmp_path / "found.png").stdout
    drawn = cv2.imread(str(tmp_path / "found.png")).astype(int)
    x, y = (shelf[1][-2][1][2:].mean(0) * 1600 / 1700).round().astype(int)
    assert drawn.shape[1] == 1600 and np.ptp(drawn[y, x - 5 : x + 5], axis=0).max() < 30
    cv2.imwrite(str(tmp_path / "own.png"), shelf[0])
    assert "replace" in run(hz, "locate", tmp_path / "g", photo, "--draw", tmp_path / "own.png", status=1).stderr
    assert "one query" in run(hz, "locate", tmp_path / "g", tmp_path / "g", "--draw", "x.png", status=1).stderr


def test_the_packs_on_real_shelves_are_counted(data):
    gallery = objects.gallery_of(sorted((data / "shelves/products").glob("*/*.jpg")))
    for photo, truth in json.loads((data / "shelves/truth.json").read_text()).items():
        found, listed = Counter(own.label for own in gallery.locate(data / "shelves" / photo)), Counter(truth["counts"])
        assert found == listed if truth["complete"] else (found & listed).total() >= 0.9 * listed.total()
