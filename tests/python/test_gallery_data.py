"""A caller's own data with each entry, and galleries that move with their images."""

import json
import pickle
import shutil
import sqlite3
from contextlib import closing

import pytest

import hz_rerank
from hz_rerank import Gallery
from support import run, tree


def picture(scenes, number):
    return scenes / f"gallery/scene-0{number}/picture.jpg"


@pytest.mark.parametrize("kind", ["memory", "file"])
def test_data_comes_back_with_every_hit_and_goes_with_its_entry(scenes, kind, tmp_path):
    gallery = Gallery() if kind == "memory" else Gallery.open(tmp_path / "g.hz", create=True)
    data, pictures = [b"secret\0\xff", b"", bytes(1 << 20)], [picture(scenes, number) for number in range(3)]
    gallery.add_all(list("abc"), pictures, list("ABC"), data=data)
    for own in gallery, Gallery.load(gallery.to_bytes()), pickle.loads(pickle.dumps(gallery)):
        assert [hits[0].data for hits in pickle.loads(pickle.dumps(own.search(pictures)))] == data
        assert own.locate(pictures[0])[0].data == own.recognize(pictures[:1])[0].hit.data == data[0]
    with pytest.raises(hz_rerank.LimitError, match="data"):
        gallery.add("d", pictures[0], data=bytes((1 << 20) + 1))
    gallery.add("a", pictures[0], replace=True)
    assert gallery.search(pictures[:1])[0][0].data == b"" and b"secret" not in b"".join(tree(tmp_path).values())


@pytest.fixture
def project(scenes, tmp_path):
    for number in range(3):
        shutil.copytree(picture(scenes, number).parent, tmp_path / f"old/photos/{number}")
    return tmp_path / "old"


def counts(hz, *arguments, **options):
    report = json.loads(run(hz, "enroll", *arguments, "--json", **options).stdout)
    return report["added"], report["replaced"], report["unchanged"], report["count"]


def best(hz, gallery, query):
    return json.loads(run(hz, "search", gallery, query, "--json").stdout)["queries"][0]["results"][0]


def test_the_command_keeps_json_until_it_is_changed(hz, scenes, project):
    gallery, photos = project / "g.hz", project / "photos"
    (photos / "0/picture.json").write_text('\ufeff{\r\n  "title": "é",\r\n  "code": 123456789012345678901234\r\n}\r\n')
    (photos / "1/picture.jpg.json").write_text("[1,")
    assert counts(hz, gallery, photos, "--sidecars", status=3) == (2, 0, 0, 2)
    assert counts(hz, gallery, photos) == (1, 0, 2, 3) and "data" not in best(hz, gallery, picture(scenes, 1))
    assert counts(hz, gallery, photos / "0", "--label=new") == (0, 1, 0, 3)
    assert best(hz, gallery, picture(scenes, 0))["data"] == {"title": "é", "code": 123456789012345678901234}
    for expected in (0, 1, 0, 3), (0, 0, 1, 3):
        assert counts(hz, gallery, photos / "1", "--data", '{"price": 2.5}') == expected
    assert '{"price": 2.5}' in run(hz, "locate", gallery, picture(scenes, 1)).stdout
    assert counts(hz, gallery, photos / "1", "--data=")[1] == 1 and "data" not in best(hz, gallery, picture(scenes, 1))
    run(hz, "enroll", gallery, photos, "--data", "{price}", status=2)
    Gallery.open(gallery).add("bytes", picture(scenes, 5), data=b"\xff\x1b[2J")
    assert best(hz, gallery, picture(scenes, 5))["data"] == "\\xff\x1b[2J"
    assert "\x1b" not in run(hz, "search", gallery, picture(scenes, 5)).stdout


@pytest.mark.parametrize("name", ["g.hz", "photos/g.hz", "indexes/g.hz"])
@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_gallery_that_moves_with_its_images_finds_them_and_does_not_double(hz, scenes, project, name, carry):
    (project / "indexes").mkdir()
    outside = shutil.copy(picture(scenes, 5), project.parent / "outside.jpg")
    run(hz, "enroll", project / name, project / "photos", outside, "--data=7")
    (new := project.parent / "far/new").parent.mkdir()
    carry(project, new)
    ids, before = [*(f"{new}/photos/{number}/picture.jpg" for number in range(3)), str(outside)], tree(new)
    assert best(hz, new / name, picture(scenes, 1))["id"] == ids[1] and tree(new) == before
    assert list(Gallery.open(new / name).labels()) == ids and len(Gallery.open(new / name).features(ids[0])) > 0
    assert counts(hz, name, "photos", cwd=new) == (0, 0, 3, 4)
    run(hz, "remove", new / name, new / "photos/0")
    assert list(Gallery.open(new / name).labels()) == ids[1:] and best(hz, new / name, ids[2])["data"] == 7


def test_an_edited_image_of_a_copy_and_a_deleted_one_follow_their_folder(hz, scenes, project):
    for number in (3, 4):
        shutil.copy(picture(scenes, number), project / f"photos/0/{number}.jpg")
    run(hz, "enroll", project / "g.hz", project / "photos")
    copy = shutil.copytree(project, project.parent / "copy")
    shutil.copy(picture(scenes, 7), copy / "photos/0/3.jpg")
    assert counts(hz, copy / "g.hz", copy / "photos") == (0, 1, 4, 5)
    new = shutil.move(project, project.parent / "new")
    (new / "photos/0/4.jpg").unlink()
    assert "1 removed" in run(hz, "remove", new / "g.hz", new / "photos/0/4.jpg").stdout


def test_a_gallery_that_moves_alone_keeps_its_ids_even_among_images_of_the_same_names(hz, scenes, project):
    run(hz, "enroll", project / "g.hz", project / "photos")
    ids, other = list(Gallery.open(project / "g.hz").labels()), project.parent / "other"
    shutil.copytree(picture(scenes, 7).parent, other / "photos/0")
    shutil.move(project / "g.hz", other)
    assert list(Gallery.open(other / "g.hz").labels()) == ids and counts(hz, other / "g.hz", other) == (1, 0, 0, 4)


def as_version_1(path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript("DROP TABLE data; DROP TABLE home; PRAGMA user_version = 1")


def test_a_gallery_of_version_1_that_has_moved_is_put_right_by_enrolling(hz, scenes, project):
    run(hz, "enroll", project / "g.hz", project / "photos")
    as_version_1(project / "g.hz")
    strangers = shutil.copytree(project, project.parent / "strangers")
    new = shutil.move(project, project.parent / "new")
    assert counts(hz, new / "g.hz", new / "photos") == (0, 0, 3, 3)
    for number in range(3):
        shutil.copy(picture(scenes, 5 + number), strangers / f"photos/{number}")
    assert counts(hz, strangers / "g.hz", strangers / "photos") == (3, 0, 0, 6)


def test_a_gallery_of_version_1_is_read_unchanged_and_takes_data(root, scenes, tmp_path):
    path = shutil.copy(root / "tests/fixtures/gallery.v1.hz", tmp_path / "g.hz")
    gallery, before = Gallery.open(path), tree(tmp_path)
    assert gallery.search([gallery.features("one")])[0][0].data == b"" and tree(tmp_path) == before
    gallery.add("new", picture(scenes, 7), data=b"data")
    assert len(gallery) == 4 and gallery.search([picture(scenes, 7)])[0][0].data == b"data"
