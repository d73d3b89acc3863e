"""Both kinds of mAP, thresholds, the top 20, and the report in a browser."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from hz_rerank import evaluate, find_threshold
from support import run


def test_a_callers_rankings_have_their_hand_worked_figures():
    """Classes 7, 7, 8, 7. The first query never finds its third image, and the third has no class in the gallery."""
    indices, similarities = [[0, 2, 1], [3, 2, -1], [2, 0, 1]], [[0.9, 0.7, 0.5], [0.8, 0.65, 0], [0.62, 0.3, 0.1]]
    given = indices, similarities, [7, 8, 9], [7, 7, 8, 7]
    figures = evaluate(*given)
    assert figures.average_precisions == pytest.approx([(1 + 2 / 3) / 3, 1 / 2, 0])
    assert figures[:-1] == pytest.approx([1, 1, 3, 1 / 3, (5 / 9 + 1 / 2) / 3, 1 / 3, 1])
    for rate, expected in {0: 0.8, 0.33: 0.8, 1 / 3: 0.7, 1: 0.3, 1e300: 0}.items():
        assert find_threshold(*given, rate) == pytest.approx(expected)
    for row, message in (([0, 4], r"indices\[1\] is 4"), ([1, 1], "index 1 twice")):
        with pytest.raises(RuntimeError, match=message):
            evaluate([row], [[1, 1]], [7], [7] * 4)


def test_a_threshold_is_the_lowest_that_meets_its_rate():
    rng = np.random.default_rng(0)
    similarities = -np.sort(-rng.random((100, 50), "f4"))
    threshold = find_threshold(np.tile(np.arange(50), (100, 1)), similarities, [0] * 100, [1] * 50, 0.29)
    assert ((similarities > threshold).sum(), (similarities >= threshold).sum()) == (29, 30)


def graded(hz, tmp_path, truth, ranked, status=0):
    (tmp_path / "ranks.json").write_text(json.dumps(ranked))
    done = run(hz, "eval", "--truth", truth, "--rankings", tmp_path / "ranks.json", "--json", status=status)
    return done.stderr if status else json.loads(done.stdout)


@pytest.mark.parametrize("form", ["json", 0, 2, 5])
def test_the_revisited_protocol_has_its_hand_worked_figures(hz, tmp_path, form):
    gnd = [{"easy": [0], "hard": [1], "junk": [2], "bbx": [0, 0, 9.5, 9]}, {"easy": [4], "hard": [], "junk": []}]
    truth, path = (
        {"imlist": list("abcde"), "qimlist": ["q", "r"], "gnd": gnd},
        tmp_path / ("t.json" if form == "json" else "t.pkl"),
    )
    path.write_bytes(json.dumps(truth).encode("utf-8-sig") if form == "json" else pickle.dumps(truth, form))
    found = graded(hz, tmp_path, path, [[2, 1, 3, 0, 4], [0, 4, 1]])
    # Without the ignored, the first query has ✗✓ for Easy, ✓✗✓ for Medium and ✓ for Hard. The second has ✗✓.
    medium = (1 + (1 / 2 + 2 / 3) / 2) / 2
    assert found["easy"] == {"queries": 2, "map": 0.25, "mp": [0, 0.5, 0.5]}
    assert found["hard"] == {"queries": 1, "map": 1, "mp": [1, 1, 1]}
    assert [found["medium"]["map"], *found["medium"]["mp"]] == pytest.approx([(medium + 0.25) / 2, 0.5, 7 / 12, 7 / 12])
    assert "1 rankings for 2 queries" in graded(hz, tmp_path, path, [[0]], status=1)


def test_a_pickle_is_read_as_data_only(hz, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "t.pkl").write_bytes(pickle.dumps({"imlist": Maker(), "qimlist": [], "gnd": []}))
    assert "plain lists" in graded(hz, tmp_path, tmp_path / "t.pkl", [], status=1) and not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["roxford5k", "rparis6k"])
def test_the_protocol_runs_on_the_distributed_truth(hz, data, tmp_path, name):
    truth, rng = pickle.loads((path := data / f"revisited/gnd_{name}.pkl").read_bytes()), np.random.default_rng(0)
    scores = rng.normal(size=(len(truth["gnd"]), len(truth["imlist"])))
    for row, query in zip(scores, truth["gnd"], strict=True):
        for kind, lift in (("easy", 3), ("hard", 1.5), ("junk", 2)):
            row[query[kind]] += lift
    ranked = np.argsort(-scores)
    found = graded(hz, tmp_path, path, ranked.tolist())
    for grade, counted in {"easy": {"easy"}, "medium": {"easy", "hard"}, "hard": {"hard"}}.items():
        areas = []
        for row, query in zip(ranked, truth["gnd"], strict=True):
            ignored, positives = (
                sum((query[k] for k in kinds), []) for kinds in ({"easy", "hard", "junk"} - counted, counted)
            )
            right = np.isin(row[~np.isin(row, ignored)], positives).cumsum()
            if positives:
                areas.append(
                    np.trapezoid(np.r_[1, right / np.arange(1, len(right) + 1)], np.r_[0, right / len(positives)])
                )
        assert (found[grade]["queries"], found[grade]["map"]) == (len(areas), pytest.approx(np.mean(areas)))


def test_the_protocol_crops_each_query_to_its_box(hz, scenes, tmp_path):
    """A query shows two scenes side by side, and its box says which is meant."""
    (tmp_path / "jpg").mkdir()
    pictures = [Image.open(scenes / f"gallery/scene-0{number}/picture.jpg") for number in range(4)]
    both = Image.fromarray(np.hstack(pictures[:2]))
    for name, image in zip(["a", "b", "c", "distractor", "left", "right"], [*pictures, both, both], strict=True):
        image.save(tmp_path / f"jpg/{name}.jpg")
    boxes = [[-3, 0.4, 639.6, 480], [640.2, 0, 1290, 481]]
    gnd = [{"easy": [index], "hard": [], "junk": [], "bbx": box} for index, box in enumerate(boxes)]
    (tmp_path / "t.json").write_text(json.dumps({"imlist": ["a", "b", "c"], "qimlist": ["left", "right"], "gnd": gnd}))
    run(hz, "enroll", "g.hz", "jpg", cwd=tmp_path)
    for places in (["jpg"], ["g.hz", "jpg"]):
        assert (
            json.loads(run(hz, "eval", *places, "--truth", "t.json", "--json", cwd=tmp_path).stdout)["easy"]["map"] == 1
        )
    (tmp_path / "jpg/c.jpg").unlink()
    assert 'no image named "c"' in run(hz, "eval", "jpg", "--truth", "t.json", status=1, cwd=tmp_path).stderr


def revisited_set(scenes, folder, names, gnd):
    """Copies of one picture, of which the first is the query."""
    (folder / "jpg").mkdir()
    for name in names:
        shutil.copy(scenes / "gallery/scene-00/picture.jpg", folder / f"jpg/{name}.jpg")
    (folder / "t.json").write_text(json.dumps({"imlist": names[1:], "qimlist": names[:1], "gnd": [gnd]}))
    return "eval", folder / "jpg", "--truth", folder / "t.json", "--json"


def test_corrupt_files_that_the_truth_omits_are_listed_and_passed_over(hz, scenes, tmp_path):
    command = revisited_set(scenes, tmp_path, ["query", "a"], {"easy": [0], "hard": [], "junk": []})
    for name in "xy":
        (tmp_path / f"jpg/{name}.jpg").write_bytes(b"\0" * 99)
    report = json.loads(run(hz, *command, status=3).stdout)
    assert report["easy"]["map"] == 1 and [own["path"][-5] for own in report["failed"]] == ["x", "y"]
    (tmp_path / "jpg/a.jpg").write_bytes(b"\0" * 99)
    assert "a.jpg" in run(hz, *command, status=1).stderr


def test_junk_takes_no_place_in_the_shortlist(hz, scenes, tmp_path):
    """Two copies of the query are junk. A negative has its tiles in disorder, and only geometry puts it last."""
    gnd = {"easy": [3], "hard": [], "junk": [0, 1]}
    command = revisited_set(scenes, tmp_path, ["query", "a", "b", "negative", "positive"], gnd)
    picture = np.array(Image.open(tmp_path / "jpg/query.jpg"))
    tiles = np.random.default_rng(0).permutation(picture.reshape(4, 120, 4, 160, 3).swapaxes(1, 2).reshape(16, -1))
    Image.fromarray(tiles.reshape(4, 4, 120, 160, 3).swapaxes(1, 2).reshape(480, 640, 3)).save(
        tmp_path / "jpg/negative.jpg"
    )
    Image.fromarray(picture[100:380, 150:490]).save(tmp_path / "jpg/positive.jpg")
    maps = [json.loads(run(hz, *command, f"--set=shortlist={size}").stdout)["easy"]["map"] for size in (0, 2)]
    assert maps == [0.25, 1]


HOSTILE = "<img src=x onerror=alert(1)>\"'&"


@pytest.fixture
def queries(scenes, tmp_path):
    """Two that are found, and one under a class that is not in the gallery."""
    shutil.copytree(scenes / "query/scene-07", tmp_path / "query/scene-07")
    (tmp_path / "query" / HOSTILE).mkdir()
    shutil.copy(scenes / "query/scene-02/photo-0.jpg", tmp_path / "query" / HOSTILE / "<script>.jpg")
    return tmp_path / "query"


def test_top_dir_has_each_top_20_and_replaces_only_its_own_files(hz, scenes, queries, tmp_path):
    command = hz, "eval", scenes / "gallery", queries, "--top-dir", tmp_path / "top"
    figures = json.loads(run(*command, "--false-alarms", "0", "--json").stdout)
    folder = tmp_path / "top/scene-07/photo-1.jpg"
    copies = sorted(folder.glob("[0-9]*.jpg"))
    assert len(copies) == 20 and copies[0].read_bytes() == (scenes / "gallery/scene-07/picture.jpg").read_bytes()
    assert "\nAP 1\n" in (folder / "results.txt").read_text()
    false_alarm = (tmp_path / "top" / HOSTILE / "<script>.jpg/results.txt").read_text().splitlines()[2].split()[1]
    assert (figures["at_false_alarms"]["threshold"], figures["at_false_alarms"]["false_alarm_rate"]) == (
        float(false_alarm),
        0,
    )
    (folder / "notes.txt").write_text("mine")
    shutil.rmtree(queries / "scene-07")
    run(*command)
    assert os.listdir(tmp_path / "top/scene-07") == ["photo-1.jpg"] and os.listdir(folder) == ["notes.txt"]
    assert "other files" in run(*command[:-1], tmp_path, status=1).stderr
    assert "inside" in run(*command[:-1], queries / "top", status=1).stderr


@pytest.fixture
def browser(tmp_path):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("no chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = (
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "no-first-run",
        "disable-quic",
    )
    for flag in (
        "headless",
        "no-sandbox",
        "disable-gpu",
        "window-size=1300,900",
        f"user-data-dir={tmp_path}/profile",
        *quiet,
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_the_report_works_from_the_disk_and_a_click_shows_the_matches(hz, scenes, queries, tmp_path, browser):
    printed = run(hz, "eval", scenes / "gallery", queries, "--report", tmp_path / "made").stdout
    shutil.rmtree(queries)
    browser.get(((tmp_path / "made").rename(tmp_path / "moved") / "index.html").as_uri())
    assert browser.find_element(By.ID, "figures").text == printed.strip()
    assert len(browser.find_elements(By.CSS_SELECTOR, "#curve circle")) > 3
    worst, found, _ = browser.find_elements(By.CLASS_NAME, "query")
    assert worst.find_element(By.CLASS_NAME, "name").text == f"{HOSTILE}/<script>.jpg"
    firsts = [query.find_element(By.TAG_NAME, "button") for query in (worst, found)]
    assert [first.get_attribute("class") for first in firsts] == ["alarm verified", "right verified"]
    results, dialog = found.find_elements(By.TAG_NAME, "button"), browser.find_element(By.ID, "pair")
    assert len(results) == 20
    for result, caption, has_lines in (
        (firsts[0], HOSTILE, True),
        (results[0], "Verified", True),
        (results[19], "Not verified", False),
    ):
        result.click()
        WebDriverWait(browser, 30).until(lambda _: dialog.is_displayed())
        lines, outline = (
            dialog.find_element(By.CLASS_NAME, name).get_attribute("d") for name in ("inliers", "outline")
        )
        assert caption in dialog.text and (lines.count("M") > 20 and outline.count("M") >= 4) == has_lines
        dialog.find_element(By.TAG_NAME, "button").click()
    assert browser.execute_script("return [...document.images].every((image) => !image.complete || image.naturalWidth)")
    assert browser.get_log("browser") == [] and "http" not in (tmp_path / "moved/index.html").read_text()
