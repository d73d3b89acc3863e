"""`hz clean`, `hz compare` and `hz recognize`."""

import json
import shutil

import cv2
import numpy as np
import pytest

import hz_rerank
from support import run


@pytest.fixture(scope="module")
def classes(scenes, tmp_path_factory):
    """Two objects, each before four backgrounds, with where they are; a stranger; and a copy in the wrong class."""
    folder, rng, places = tmp_path_factory.mktemp("classes"), np.random.default_rng(0), {}
    pictures = [cv2.resize(cv2.imread(str(path)), (640, 480)) for path in sorted(scenes.glob("gallery/*/*.jpg"))]
    for view in range(8):
        (path := folder / "ab"[view // 4] / f"{view}.png").parent.mkdir(exist_ok=True)
        image, (x, y), width = pictures[2 + view].copy(), rng.integers(90, 150, 2), rng.integers(280, 340)
        image[y : y + 3 * width // 4, x : x + width] = cv2.resize(pictures[view // 4], (width, 3 * width // 4))
        cv2.imwrite(str(path), image)
        places[str(path)] = x, y, x + width, y + 3 * width // 4
    cv2.imwrite(str(folder / "a/stranger.jpg"), pictures[11])
    cv2.imwrite(str(folder / "b/copy.jpg"), cv2.resize(cv2.imread(str(folder / "a/0.png")), (512, 384)))
    return folder, places


def test_clean_finds_strangers_copies_and_boxes_and_changes_nothing(hz, classes):
    folder, places = classes
    before, report = sorted(folder.rglob("*")), json.loads(run(hz, "clean", folder, "--json").stdout)
    assert report["outliers"] == [f"{folder}/a/stranger.jpg", f"{folder}/b/copy.jpg"]
    assert (
        report["duplicates"] == [[f"{folder}/a/0.png", f"{folder}/b/copy.jpg"]] and sorted(folder.rglob("*")) == before
    )
    for path, place in places.items():
        assert report["boxes"][path] == pytest.approx(place, abs=40)

    gallery, paths = hz_rerank.Gallery(), sorted(folder.glob("*/*"))
    gallery.add_all(list(map(str, paths)), paths, [path.parent.name for path in paths])
    found = gallery.assess()
    assert [id for id, own in found.items() if own.is_outlier] == report["outliers"]
    assert found[f"{folder}/b/copy.jpg"] == (True, f"{folder}/a/0.png", None)


def test_clean_finds_what_is_planted_in_grocery(hz, data, tmp_path):
    shutil.copytree(data / "grocery/gallery", tmp_path / "g")
    folders, strangers = sorted((tmp_path / "g").iterdir()), sorted(data.glob("smvs/query/*/*.jpg"))[::3]
    planted = {str(shutil.copy(path, folders[at % 31] / f"planted-{at}.jpg")) for at, path in enumerate(strangers)}
    report = json.loads(run(hz, "clean", tmp_path / "g", "--json").stdout)
    print(len(planted & set(report["outliers"])), "of", len(planted), "found;", len(report["outliers"]), "flagged")
    assert len(planted & set(report["outliers"])) >= 0.99 * len(planted) and not report["duplicates"]
    assert len(set(report["outliers"]) - planted) <= 0.01 * 864


def test_compare_gives_what_eval_gives_after_learning_the_codebook(hz, scenes, tmp_path):
    sets, vlad = (scenes / "gallery", scenes / "query"), "summary.aggregation=vlad"
    (tmp_path / "plan.toml").write_text('z = {}\n[a]\nrerank.stages = ["superglobal"]\n')
    tries = (
        "--plan",
        tmp_path / "plan.toml",
        "--try",
        f"{vlad}; shortlist=0; pooling.methods=[gem]",
        "--try",
        "profile=compact",
    )
    default, refused, learned, compact = json.loads(run(hz, "compare", *sets, *tries, "--json").stdout)[
        "configurations"
    ]
    run(hz, "codebook", sets[0], "--set", vlad, "--out", tmp_path / "vlad")
    for row, keys in (default, ["threads=2"]), (learned, [f"codebook={tmp_path}/vlad", "shortlist=0"]):
        theirs = json.loads(run(hz, "eval", *sets, *(f"--set={key}" for key in keys), "--json").stdout)
        assert (row["map"], row["accepted"]) == (theirs["map"], theirs["accepted"])
    assert default["name"] == "z" and "global descriptors" in refused["error"]
    assert (
        learned["shortlist_bytes_per_image"] == 64 * 32 * 4
        and compact["bytes_per_image"] < default["bytes_per_image"] / 2
    )
    assert "shortlst" in run(hz, "compare", *sets, "--try", "shortlst=1", status=1).stderr


def test_recognize_names_the_class_or_says_unknown(hz, classes, scenes):
    queries = scenes / "gallery/scene-01/picture.jpg", scenes / "gallery/scene-13/picture.jpg"
    known, unknown = json.loads(run(hz, "recognize", classes[0], *queries, "--json").stdout)["queries"]
    assert (known["label"], known["confidence"], unknown["label"]) == ("b", 1, None)
    assert run(hz, "recognize", classes[0], queries[1]).stdout.endswith("unknown\n")


def test_extract_takes_a_detectors_boxes(hz, scenes, tmp_path):
    picture, codebook = scenes / "gallery/scene-01/picture.jpg", tmp_path / "codebook"
    run(hz, "codebook", scenes / "gallery", "--set=summary.aggregation=regional-vlad", "--out", codebook)
    (tmp_path / "boxes.json").write_text(json.dumps({str(picture): [[10, 20, 300, 200]]}))
    run(
        hz,
        "extract",
        picture,
        "--boxes",
        tmp_path / "boxes.json",
        f"--set=codebook={codebook}",
        "--out",
        tmp_path / "out",
    )
    handle = hz_rerank.Handle(codebook=codebook)
    assert (tmp_path / "out").read_bytes() == handle.extract(picture, [[10, 20, 300, 200]]).to_bytes()
    with pytest.raises(hz_rerank.ArgumentError, match="in pixels"):
        handle.extract(picture, [[0.1, 0.1, 0.6, 0.6]])
    assert (tmp_path / "out").read_bytes() != handle.extract(picture).to_bytes()
