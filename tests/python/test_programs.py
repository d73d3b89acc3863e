"""The C and C++ programs and the command, run as a user runs them."""

import contextlib
import json
import os
import pty
import shutil
import subprocess

import pytest

from hz_rerank import Handle
from sets import RetrievalSet
from support import run


@pytest.fixture
def folders(tmp_path, scenes):
    """Six classes, one with no gallery picture and one with another class's, so that no figure is perfect."""
    for part in ("gallery", "query"):
        for name in sorted(os.listdir(scenes / part))[:6]:
            shutil.copytree(scenes / part / name, tmp_path / part / name)
    shutil.rmtree(tmp_path / "gallery/scene-05")
    shutil.copy(scenes / "gallery/scene-03/picture.jpg", tmp_path / "gallery/scene-00/stray.jpg")
    return tmp_path / "gallery", tmp_path / "query"


def evaluate(hz, folders, *options):
    figures = json.loads(run(hz, "eval", *folders, "--json", *options).stdout)
    assert set(figures.pop("seconds")) == {"extraction", "shortlist", "verification"}
    assert set(figures.pop("before_verification")) == {"top1", "rank1", "map"}
    return figures


def demonstrate(target, folders, out):
    run(target / "c/retrieval_demo", *folders, out)
    figures = json.loads((out / "figures.json").read_text())
    assert all(seconds > 0 for seconds in figures.pop("seconds").values())
    return figures


@pytest.mark.parametrize("program", ["minimal", "minimal_static"])
def test_the_minimal_program_finds_the_scene(target, scenes, program):
    gallery = sorted(scenes.glob("gallery/*/*.jpg"))[:3]
    done = run(target / "c" / program, scenes / "query/scene-01/photo-0.jpg", *gallery)
    lines = done.stdout.splitlines()
    assert len(lines) == 3 and lines[0].endswith(f"verified {gallery[1]}") and "verified" not in lines[1]
    assert done.stderr == ""
    assert "missing.jpg" in run(target / "c" / program, "missing.jpg", *gallery, status=1).stderr


def test_the_header_works_from_cpp11(target):
    run(target / "c/header_in_cpp11")


def test_the_library_survives_forks_and_dlclose(target, scenes):
    images = scenes / "query/scene-01/photo-0.jpg", scenes / "gallery/scene-01/picture.jpg"
    done = run(target / "c/lifecycle", target / "release/libhz_rerank.so", *images)
    assert done.stdout + done.stderr == ""


def test_the_command_the_demo_and_numpy_give_the_same_figures(target, hz, folders, tmp_path):
    images = RetrievalSet.under(*folders)
    results = Handle().rerank(images.queries, images.gallery)
    expected = vars(images.figures(results["index"], results["similarity"] > 0.6))
    figures = evaluate(hz, folders)
    assert {key: figures[key] for key in expected} == pytest.approx(expected)
    assert (figures["queries"], figures["top1"], figures["accepted"], figures["false_alarms"]) == (12, 8, 8, 2)
    assert demonstrate(target, folders, tmp_path / "out") == pytest.approx(figures)
    assert f"mAP           {figures['map'] * 100:.2f} %" in run(hz, "eval", *folders).stdout


def test_the_figures_before_verification_are_those_of_shortlist_0(hz, scenes):
    command = hz, "eval", scenes / "gallery", scenes / "query", "--json", "--set", "extract.max_features=12"
    verified, plain = (json.loads(run(*command, "--set", f"shortlist={n}").stdout) for n in (9, 0))
    assert verified["before_verification"] == {key: plain[key] for key in ("top1", "rank1", "map")}
    assert verified["before_verification"]["map"] != verified["map"]


def test_the_demo_copies_each_top_20_and_replaces_only_its_own_output(target, scenes, tmp_path):
    folders, out = (scenes / "gallery", scenes / "query/scene-07"), tmp_path / "out"
    for _ in range(2):
        assert demonstrate(target, folders, out)["accuracy"] == 1
        copies = sorted((out / "photo-1.jpg").glob("[0-9]*.jpg"))
        assert len(copies) == 20 and copies[0].read_bytes() == (scenes / "gallery/scene-07/picture.jpg").read_bytes()
        assert "AP 1\n" in (out / "photo-1.jpg/results.txt").read_text()
    assert "other files" in run(target / "c/retrieval_demo", *folders, tmp_path, status=1).stderr
    inside = out / "photo-0.jpg", out / "photo-1.jpg"
    assert "inside" in run(target / "c/retrieval_demo", *inside, out, status=1).stderr
    assert all(folder.exists() for folder in inside)


def test_untidy_folders_give_the_figures_of_tidy_ones(target, hz, folders, tmp_path):
    expected, gallery = evaluate(hz, folders), folders[0]
    for junk in ("Thumbs.db", ".DS_Store", "._picture.jpg", "desktop.ini", "notes.TXT"):
        (gallery / "scene-01" / junk).write_bytes(b"\0\5\x16\7")
    (gallery / "scene-01/loop").symlink_to(gallery)
    (gallery / "scene-01/broken.jpg").symlink_to("nowhere")
    for number, name in enumerate(["A b.JPG", "=照片<script>.png", os.fsdecode(b"\xd5\xd5\xc6\xac"), "x.jpeg"], 1):
        (gallery / f"scene-{number:02}/picture.jpg").rename(gallery / f"scene-{number:02}" / name)
    assert evaluate(hz, folders) == expected
    assert demonstrate(target, folders, tmp_path / "out") == pytest.approx(expected)


def test_the_command_names_what_is_wrong(hz, folders, tmp_path):
    (tmp_path / "bad.toml").write_text("threads = 1\nshortlists = 3\n")
    (tmp_path / "empty").mkdir()
    assert "line 2" in run(hz, "eval", *folders, "--config", tmp_path / "bad.toml", status=1).stderr
    assert "ratios" in run(hz, "eval", *folders, "--set", "verify.ratios=1", status=1).stderr
    assert "nowhere" in run(hz, "eval", tmp_path / "nowhere", folders[1], status=1).stderr
    assert "no images" in run(hz, "eval", tmp_path / "empty", folders[1], status=1).stderr
    assert "HZ_SIMD" in run(hz, "eval", *folders, status=1, env={"HZ_SIMD": "mmx"}).stderr
    (folders[0] / "scene-01/photo.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0")
    assert "photo.heic: the HEIC" in run(hz, "eval", *folders, status=1).stderr


def test_set_overrides_the_configuration_file(hz, folders, tmp_path):
    (tmp_path / "strict.toml").write_text("[verify]\nmin_evidence = 9000\n")
    assert evaluate(hz, folders, "--config", tmp_path / "strict.toml")["accepted"] == 0
    assert (
        evaluate(hz, folders, "--config", tmp_path / "strict.toml", "--set", "verify.min_evidence=7")["accepted"] == 8
    )


def test_the_command_computes_a_receptive_field(hz):
    layers = ["7,2,3", "3,2,1", "3x3,1,1", "1,2,0", "4x3,1,1", "1,2,0", "6x3,1,1", "1,2,0"]
    assert run(hz, "receptive-field", *layers).stdout == "size 291, stride 32, padding 145\n"
    field = json.loads(run(hz, "receptive-field", *layers, "--input", "321", "--json").stdout)
    assert field == {"size": 291, "stride": 32, "padding": 145, "output_width": 11}
    assert "KERNEL,STRIDE,PADDING" in run(hz, "receptive-field", "3,1", status=2).stderr


def test_progress_shows_only_on_a_terminal(hz, folders):
    assert run(hz, "eval", *folders).stderr == ""
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([hz, "eval", *folders], stdout=subprocess.DEVNULL, stderr=theirs, env={"TERM": "xterm"}):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    assert b"/12" in shown and b"left" in shown


def test_a_users_codebook_is_reproducible_works_and_does_not_mix_with_another(hz, scenes, folders, tmp_path):
    first, second = tmp_path / "first.codebook", tmp_path / "second.codebook"
    run(hz, "codebook", folders[0], "--out", first)
    run(hz, "codebook", folders[0], "--out", second, "--set", "threads=1", env={"HZ_SIMD": "portable"})
    assert first.read_bytes() == second.read_bytes()
    assert (
        evaluate(hz, (scenes / "gallery", scenes / "query"), "--set", f"codebook={first}", "--set", "shortlist=5")[
            "accuracy"
        ]
        == 1
    )

    picture = [scenes / "gallery/scene-00/picture.jpg"]
    features = Handle(f"codebook = '{first}'").extract_all(picture)
    for gallery in (picture, features):
        with pytest.raises(RuntimeError, match="codebook"):
            Handle().rerank(features, gallery)
    assert "needs 2000" in run(hz, "codebook", folders[0] / "scene-01", "--out", first, status=1).stderr
    assert first.read_bytes() == second.read_bytes()


def test_a_caller_of_the_released_header_works_even_with_shorter_structs(target, scenes):
    run(target / "c/released_header", scenes / "gallery/scene-01/picture.jpg")
