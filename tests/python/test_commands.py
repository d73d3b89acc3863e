"""The subcommands for galleries, pairs and features."""

import io
import json
import os
import shutil
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

from hz_rerank import Gallery, Handle
from sets import project
from support import random_resnet, run, saved


@pytest.fixture
def photos(tmp_path, scenes):
    for name in sorted(os.listdir(scenes / "gallery"))[:5]:
        shutil.copytree(scenes / "gallery" / name, tmp_path / "photos" / name)
    return tmp_path / "photos"


@pytest.fixture
def ask(hz, tmp_path):
    return lambda *arguments, status=0: json.loads(run(hz, *arguments, "--json", status=status, cwd=tmp_path).stdout)


def tally(report):
    return [report[key] for key in ("added", "replaced", "unchanged", "count")]


def test_enroll_skips_the_unchanged_and_lists_the_unreadable(ask, hz, photos, scenes):
    (photos / "scene-01/cut.jpg").write_bytes((photos / "scene-01/picture.jpg").read_bytes()[:900])
    (photos / "scene-01/Thumbs.db").write_text("junk")
    (photos / "scene-02/picture.jpg").rename(photos / os.fsdecode(b"scene-02/\xd5\xd5\x1b.JPG"))
    first = ask("enroll", "photos/gallery", "photos", "nowhere", status=3)
    assert tally(first) == [5, 0, 0, 5] and [os.path.basename(f["path"]) for f in first["failed"]] == [
        "cut.jpg",
        "nowhere",
    ]
    assert "cut.jpg: the JPEG data is corrupt" in run(hz, "enroll", photos / "gallery", photos, status=3).stderr

    (photos / "scene-01/cut.jpg").unlink()
    shutil.copy(scenes / "gallery/scene-09/picture.jpg", photos / "scene-03/picture.jpg")
    (photos / "scene-04/picture.jpg").touch()
    assert tally(ask("enroll", "photos/gallery", "./photos/../photos/", photos / "scene-00/picture.jpg")) == [
        0,
        1,
        4,
        5,
    ]
    queries = [scenes / f"query/scene-0{number}/photo-0.jpg" for number in (2, 9)]
    best = [answer["results"][0] for answer in ask("search", "photos/gallery", *queries)["queries"]]
    assert [(hit["label"], hit["verified"]) for hit in best] == [("scene-02", True), ("scene-03", True)]
    assert "/scene-02/\\xd5\\xd5\\x1b.JPG" in run(hz, "search", photos / "gallery", queries[0]).stdout
    assert tally(ask("enroll", "photos/gallery", "photos/scene-00", "--label", "mug")) == [0, 1, 0, 5]


def test_enroll_makes_no_file_for_nothing_and_replaces_no_other(hz, photos, tmp_path):
    assert "nothing to enrol" in run(hz, "enroll", tmp_path / "g.hz", tmp_path / "typo", status=1).stderr
    assert not (tmp_path / "g.hz").exists()
    picture = photos / "scene-00/picture.jpg"
    before = picture.read_bytes()
    assert "neither a gallery" in run(hz, "enroll", picture, photos, status=1).stderr
    assert "not replaced" in run(hz, "extract", photos / "scene-01/picture.jpg", "--out", picture, status=1).stderr
    run(hz, "enroll", tmp_path / "g.hz", photos)
    assert "must not replace" in run(hz, "export", tmp_path / "g.hz", picture, status=1).stderr
    with pytest.raises(RuntimeError, match="must not replace"):
        Handle().extract(picture).save(tmp_path / "g.hz")
    assert picture.read_bytes() == before


def test_links_and_the_commands_own_output_do_not_enrol_an_image_twice(ask, photos, scenes, tmp_path):
    (photos / "cup").symlink_to(scenes / "gallery/scene-09")
    assert tally(ask("enroll", "g.hz", "photos")) == [6, 0, 0, 6]
    ask("eval", "g.hz", scenes / "query/scene-01", "--top-dir", "photos/top", "--report", "photos/report")
    ask("extract", "photos/scene-00", "--out", "photos/scene-00")
    assert tally(ask("enroll", "g.hz", "photos/cup", "photos")) == [0, 0, 6, 6]
    assert ask("remove", "g.hz", "photos/cup")["removed"] == 1


def test_features_of_another_kind_do_not_keep_the_images_out(ask, photos, tmp_path):
    (photos / "scene-01/picture.delf").write_bytes(b"")
    report = ask("enroll", "g.hz", "photos", status=3)
    assert tally(report) == [5, 0, 0, 5] and "cannot be compared" in report["failed"][0]["error"]


def test_enroll_resumes_after_a_kill(ask, hz, scenes, tmp_path):
    for copy in range(10):
        (tmp_path / "many" / str(copy)).parent.mkdir(exist_ok=True)
        (tmp_path / "many" / str(copy)).symlink_to(scenes / "gallery")
    gallery = Gallery.open(tmp_path / "g.hz", create=True)
    with subprocess.Popen([hz, "enroll", "g.hz", "many", "--set", "threads=1"], cwd=tmp_path) as enrolling:
        while len(gallery) == 0 and enrolling.poll() is None:
            time.sleep(0.005)
        enrolling.kill()
    done = len(gallery)
    assert 0 < done < 400 and tally(ask("enroll", "g.hz", "many")) == [400 - done, 0, done, 400]


def test_search_and_eval_take_a_folder_a_file_and_an_export(ask, hz, photos, scenes, tmp_path):
    ask("enroll", "g.hz", photos, "--set", "profile=compact")
    assert ask("export", "g.hz", "g.bin") == {"file": "g.bin", "count": 5, "bytes": (tmp_path / "g.bin").stat().st_size}
    places, queries = ([photos, "--set", "profile=compact"], ["g.hz"], ["g.bin"]), scenes / "query/scene-03"
    found = [ask("search", *place, queries, "--top", "2") for place in places]
    assert found[0] == found[1] == found[2] and [len(answer["results"]) for answer in found[0]["queries"]] == [2, 2]
    figures = [ask("eval", *place, queries) | {"seconds": None} for place in places]
    assert figures[0] == figures[1] == figures[2] and figures[0]["accuracy"] == 1
    assert len(ask("search", "g.hz", queries, "missing.jpg", status=3)["queries"]) == 2
    assert "No such file" in run(hz, "search", tmp_path / "typo.hz", queries, status=1).stderr
    assert "was made with" in run(hz, "search", tmp_path / "g.hz", queries, "--set", "profile=builtin", status=1).stderr


def test_remove_takes_ids_paths_folders_and_labels(ask, photos, tmp_path):
    shutil.copytree(photos / "scene-00", photos / "scene-00b")
    ask("enroll", "g.hz", "photos")
    Gallery.open(tmp_path / "g.hz").add_all(["own id"], [photos / "scene-00/picture.jpg"])
    shutil.rmtree(photos / "scene-00")
    report = ask(
        "remove",
        "g.hz",
        "own id",
        "photos/scene-00",
        "photos/scene-01/picture.jpg",
        "typo",
        "--label",
        "scene-02",
        status=3,
    )
    assert (report["removed"], report["count"], report["failed"][0]["path"]) == (4, 3, "typo")
    info = ask("info", "g.hz", "--list")
    assert [entry["label"] for entry in info["entries"]] == ["scene-00b", "scene-03", "scene-04"]
    assert (info["count"], info["labels"], info["settings"]["profile"]) == (3, 3, "builtin")
    assert (photos / "scene-01/picture.jpg").exists()


def test_extracted_files_stand_for_their_images(ask, photos, scenes, tmp_path):
    ask("enroll", "g.hz", photos, "--set", "profile=compact")
    assert len(ask("extract", photos, "--out", "features", "--like", "g.hz")["written"]) == 5
    ask("extract", query := scenes / "query/scene-01/photo-0.jpg", "--out", "q.features", "--like", "g.hz")
    assert ask("info", "features/scene-02/picture.jpg.features")["features"] == 240
    rows = [ask("search", *pair)["queries"][0]["results"] for pair in (("g.hz", query), ("features", "q.features"))]
    assert [hit | {"id": 0} for hit in rows[0]] == [hit | {"id": 0} for hit in rows[1]]
    network = "--set", "profile=delg", "--set", f"network.model={saved(tmp_path / 'model', random_resnet())}"
    ask("extract", photos, "--out", "delf", "--delf", *network)
    assert sorted(os.listdir(tmp_path / "delf/scene-00")) == ["picture.delg_global", "picture.delg_local"]
    assert ask("eval", "delf", photos, *network)["accuracy"] == 1


def drawn(a, b):
    pixels, png = Handle().draw(a, b)
    assert np.array_equal(Image.open(io.BytesIO(png)), pixels)
    return png


def test_match_draws_the_inliers_and_the_outline_as_the_c_call_does(ask, scenes, tmp_path):
    """A grey picture lies at (150, 100) in a grey frame, at half its size."""
    picture, frame = (Image.open(scenes / f"gallery/scene-0{number}/picture.jpg").convert("L") for number in (0, 1))
    frame = frame.resize((720, 540))
    frame.paste(picture.resize((320, 240)), (150, 100))
    frame.save(a := tmp_path / "a.png"), picture.save(b := tmp_path / "b.png")
    report = ask("match", a, b, "--draw", "why.png")
    assert report["verified"] and report["inliers"] == len(report["points"]) < report["matches"]
    assert project(np.array(report["transform"]), np.array([[309.5, 219.5]]))[0] == pytest.approx(
        [319.5, 239.5], abs=0.5
    )
    assert (tmp_path / "why.png").read_bytes() == drawn(a, b)
    pixels = np.asarray(Image.open(tmp_path / "why.png"))
    rows, columns = np.nonzero((pixels[:, :720] == [255, 210, 0]).all(2))
    assert [columns.min(), columns.max(), rows.min(), rows.max()] == pytest.approx([150, 470, 100, 340], abs=3)
    x, y = np.add(report["points"][0][0], 0.5).astype(int)
    assert pixels.shape == (540 + 32, 1452, 3) and pixels[y, x, 1] > 200 > 2 * pixels[y, x, 0]
    assert np.array_equal(pixels[500:540, :140, 0], np.asarray(frame)[500:, :140])
    # Entries without pixels, without features, and without a match are drawn too.
    for other in (
        Handle().extract_all([b])[0],
        np.zeros((1, 5000), "u1"),
        scenes / "gallery/scene-07/picture.jpg",
    ):
        assert drawn(a, other).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "name", ["enroll", "search", "match", "eval", "extract", "remove", "info", "export", "codebook"]
)
def test_each_subcommand_has_help_with_an_example(hz, name):
    text = run(hz, name, "--help").stdout
    assert "--json" in text and f"  hz {name} " in text.split("Example")[1]
