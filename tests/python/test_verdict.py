"""Every interface gives one verdict."""

import json
import shutil

import cv2
import numpy as np

import hz_rerank
from hz_rerank import Features, Gallery, Handle
from support import run


def test_nothing_is_verified_without_a_shortlist(hz, scenes, tmp_path):
    picture = scenes / "gallery/scene-01/picture.jpg"
    for shortlist in (0, 1):
        gallery, setting = Gallery(shortlist=shortlist), f"--set=shortlist={shortlist}"
        gallery.add("a", picture)
        hit, results = gallery.search([picture])[0][0], gallery.handle().rerank([picture], [picture], 2)
        row = json.loads(run(hz, "search", picture.parent, picture, "--json", setting).stdout)["queries"][0]
        assert hit.similarity > 0.6 and hit.verified == row["results"][0]["verified"] == bool(shortlist)
        assert hz_rerank.is_verified(results).tolist() == [[bool(shortlist), False]]


def test_a_ranking_and_a_pair_agree_under_the_lowest_threshold():
    points = np.array([[50, 200], [600, 150], [300, 330], [560, 300], [200, 120], [90, 350], [400, 220]])
    handle = Handle(verify={"min_evidence": 3})
    for count in range(3, 8):
        frames = {"scales": np.full(count, 4), "angles": np.zeros(count), "size": (640, 480)}
        a, b = (Features.from_arrays(points[:count] + shift, np.eye(count, 8), **frames) for shift in (0, 9))
        ranked, pair = handle.rerank([a], [b])[0, 0], handle.verify(a, b)
        assert (ranked["similarity"] > 0.6) == pair.verified == (count > 4)


def test_an_image_outranks_its_near_copies(scenes):
    for path in sorted(scenes.glob("gallery/*/*.jpg"))[:8]:
        picture = cv2.imread(str(path), 0)
        crops = [picture[shift : shift + 300, shift : shift + 400].copy() for shift in (4, 8, 16, 0)]
        assert Handle().rerank(crops[3:], crops)["index"][0, 0] == 3


def test_folders_of_one_name_are_classes_of_their_own(hz, target, scenes, tmp_path):
    folders = {"2023/front": "scene-00", "2024/front": "scene-01", "2024/mug": "scene-02"}
    for folder, scene in folders.items():
        shutil.copytree(scenes / "gallery" / scene, tmp_path / "gallery" / folder)
    run(hz, "enroll", tmp_path / "g.hz", tmp_path / "gallery")
    assert list(Gallery.open(tmp_path / "g.hz").labels().values()) == ["2023/front", "2024/front", "mug"]
    # The queries' folders do not clash, and those of 2024/front show what is not of their class.
    for folder, scene in {"2024/front": "scene-00", "mug": "scene-02"}.items():
        shutil.copytree(scenes / "query" / scene, tmp_path / "query" / folder)
    run(target / "c/retrieval_demo", tmp_path / "gallery", tmp_path / "query", tmp_path / "out")
    reports = [json.loads((tmp_path / "out/figures.json").read_text())]
    for gallery in ("gallery", "g.hz"):
        reports.append(json.loads(run(hz, "eval", tmp_path / gallery, tmp_path / "query", "--json").stdout))
    assert [(report["rank1"], report["false_alarms"]) for report in reports] == [(0.5, 2)] * 3


def test_a_refused_pair_says_why_and_where_in_every_interface(hz, scenes, tmp_path):
    ours, other = (cv2.imread(str(scenes / f"gallery/scene-0{scene}/picture.jpg")) for scene in (1, 2))
    other[:150] = ours[:150]
    for name, image in {"a.png": ours, "b.png": other}.items():
        cv2.imwrite(str(tmp_path / name), image)
    a, b, why = (tmp_path / name for name in ("a.png", "b.png", "why.png"))
    pair, reason = Handle().verify(a, b), "the images share a part, but differ elsewhere"
    assert pair.refusal == reason and len(pair.differences) > 50 and pair.differences[:, 1].min() > 125
    assert f"why: {reason}\nthey differ in {len(pair.differences)} squares" in run(hz, "match", a, b).stdout
    report = json.loads(run(hz, "match", a, b, "--json", "--draw", why).stdout)
    assert report["refusal"] == "content_differs" and len(report["differences"]) == len(pair.differences)
    hatched = np.isin(cv2.imread(str(why))[:540] @ [1 << 16, 1 << 8, 1], [0x0000FF, 0xFF00FF])
    assert hatched[:120].mean() < 0.01 and hatched[220:500].mean() > 0.15
    assert Handle().verify(a, a).refusal is None and Handle(verify={"same": "part"}).verify(a, b).verified


def test_a_gallery_keeps_its_detail_and_may_be_searched_in_another(tmp_path):
    large = np.random.default_rng(0).integers(0, 255, (100, 160), "u1").repeat(10, 0).repeat(10, 1)
    Gallery.open(tmp_path / "g.hz", create=True, detail="full").add("a", large)
    for keys, is_full in (({}, True), ({"detail": "standard"}, False)):
        gallery = Gallery.open(tmp_path / "g.hz", **keys)
        assert (len(gallery.handle().extract(large)) > 1000) == is_full and gallery.search([large])[0][0].verified
