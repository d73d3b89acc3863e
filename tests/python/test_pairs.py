"""The pairs within a collection, against copies of known kinds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pycolmap
import pytest

import compose
import objects
from hz_rerank import Gallery
from support import run, tree


def picture(scenes, number):
    return scenes / f"gallery/scene-{number:02}/picture.jpg"


def pairs_of(hz, *arguments):
    """Each pair's kind by its names, and the groups."""
    report = json.loads(run(hz, "pairs", *arguments, "--json").stdout)
    kinds = {(Path(p["a"]).stem, Path(p["b"]).stem): p["kind"] + " mirrored" * p["mirrored"] for p in report["pairs"]}
    return kinds, [[Path(id).stem for id in group] for group in report["groups"]]


def test_each_kind_is_named_and_mirrored_copies_are_found_on_request(hz, scenes, tmp_path):
    image = compose.read(picture(scenes, 1))
    files = compose.copies(image, np.random.default_rng(0))
    files["stretched"] = compose.jpeg(compose.resized(image, 400, 400)), "copy"
    files["same"] = picture(scenes, 1).read_bytes(), "identical"
    files["photo"] = (scenes / "query/scene-01/photo-0.jpg").read_bytes(), "view"
    files["mirror"] = compose.jpeg(image[:, ::-1]), "copy mirrored"
    for name, (file, _) in files.items():
        (tmp_path / f"{name}.jpg").write_bytes(file)
    for number, name in enumerate("xyz"):
        shutil.copy(picture(scenes, 3 - number), tmp_path / f"{name}.jpg")
    before = tree(tmp_path)
    for options in [], ["--mirrored"]:
        kinds, groups = pairs_of(hz, tmp_path, *options)
        expected = {name: kind for name, (_, kind) in files.items() if options or name != "mirror"}
        assert {min(pair): kind for pair, kind in kinds.items() if "z" in pair} == expected
        assert ("z", "cropped") in kinds and groups == [sorted([*expected, "z"])]
    assert tree(tmp_path) == before


def test_a_collage_does_not_join_strangers(hz, scenes, tmp_path):
    images = [compose.read(shutil.copy(picture(scenes, n), tmp_path / f"{n}.jpg")) for n in (1, 2)]
    (tmp_path / "collage.jpg").write_bytes(compose.jpeg(np.hstack(images)))
    kinds, groups = pairs_of(hz, tmp_path)
    assert kinds == {("collage", "1"): "crop", ("collage", "2"): "crop"} and [len(group) for group in groups] == [2]


def test_photos_that_share_an_exact_part_are_no_copies(scenes):
    gallery, logo = Gallery(verify={"same": "part"}), compose.read(picture(scenes, 0))[:240, :320]
    for number in (1, 2):
        (image := compose.read(picture(scenes, number)))[120:360, 160:480] = logo
        gallery.add(str(number), compose.jpeg(image))
    assert [link.kind for link in gallery.pairs().pairs] == ["view"]


def test_thirty_identical_files_are_all_found_even_blank_ones(hz, scenes, tmp_path):
    for number in range(30):
        shutil.copy(picture(scenes, 1), tmp_path / f"{number}.jpg")
    for name in "ab":
        (tmp_path / f"{name}.jpg").write_bytes(compose.jpeg(np.zeros((99, 99, 3), "u1")))
    kinds, groups = pairs_of(hz, tmp_path)
    assert list(kinds.values()) == ["identical"] * (30 * 29 // 2 + 1) and [len(group) for group in groups] == [30, 2]
    assert "no classes" in (text := run(hz, "clean", tmp_path).stdout) and "duplicates: 436" in text


def test_a_file_is_no_duplicate_of_itself_through_a_link(hz, scenes, tmp_path):
    (real := tmp_path / "real").mkdir()
    shutil.copy(picture(scenes, 1), real / "one.jpg")
    (real / "alias.jpg").symlink_to("one.jpg")
    assert json.loads(run(hz, "clean", real, "--json").stdout)["duplicates"] == []
    (tmp_path / "linked").symlink_to("real")
    assert pairs_of(hz, tmp_path) == ({}, [])
    shutil.copy(picture(scenes, 1), tmp_path / "two.jpg")
    assert pairs_of(hz, tmp_path) == ({("one", "two"): "identical"}, [["one", "two"]])


def test_every_kind_of_gallery_gives_the_same_pairs(scenes, tmp_path):
    memory, stored = Gallery(threads=1), Gallery.open(tmp_path / "g.hz", create=True)
    entries = [picture(scenes, 1), picture(scenes, 2), scenes / "query/scene-02/photo-0.jpg", picture(scenes, 1)]
    for gallery in memory, stored:
        gallery.add_all(list("abcd"), entries)
    pairing = memory.pairs()
    assert [(link.a, link.b, link.kind) for link in pairing.pairs] == [("a", "d", "identical"), ("b", "c", "view")]
    assert pairing.groups == [["a", "d"], ["b", "c"]] and Gallery().pairs(mirrored=True) == ([], [])
    assert stored.pairs() == Gallery.load(stored.to_bytes()).pairs() == pairing


def test_colmap_matches_the_listed_pairs_and_no_others(hz, scenes, tmp_path):
    images, database = tmp_path / "images", tmp_path / "colmap.db"
    for number in (1, 2):
        shutil.copytree(scenes / f"query/scene-0{number}", images / f"照片{number}")
        shutil.copy(picture(scenes, number), images / f"{number}.jpg")
    (listed := tmp_path / "pairs.txt").write_text(text := run(hz, "pairs", images, "--list").stdout)
    pycolmap.extract_features(database, images)
    pycolmap.match_image_pairs(database, pairing_options=pycolmap.ImportedPairingOptions(match_list_path=listed))
    with pycolmap.Database.open(database) as opened:
        assert opened.num_matched_image_pairs() == len(text.splitlines()) >= 2 and opened.num_inlier_matches() > 50
    run(hz, "enroll", tmp_path / "g.hz", images)
    assert run(hz, "pairs", tmp_path / "g.hz", "--list").stdout == text
    assert run(hz, "pairs", tmp_path / "g.hz", "--list", "--root", tmp_path).stdout.startswith("images/1.jpg images/")
    (images / "1.jpg").rename(images / "with space.jpg")
    done = run(hz, "pairs", images, "--list", status=1)
    assert "with space.jpg" in done.stderr and not done.stdout


@pytest.mark.parametrize("folder", ["streets/gallery", "grocery/catalogue"])
def test_frames_of_a_drive_and_look_alike_packs_are_no_copies(data, folder):
    gallery = objects.gallery_of(sorted((data / folder).rglob("*.jpg"))[:100])
    assert {link.kind for link in gallery.pairs().pairs} <= {"view"}
