"""The smallest firmware core, for this machine."""

import pytest

import hz_rerank as hz
from support import run


@pytest.fixture(scope="module")
def core(root):
    run("make", "firmware", "SMALLEST=1", cwd=root)
    return root / "target/firmware/libhz_rerank.so"


@pytest.fixture(scope="module")
def camera_loop(root, core, tmp_path_factory):
    program = tmp_path_factory.mktemp("smallest") / "camera_loop"
    run("cc", f"-I{root}/include", root / "c_examples/camera_loop.c", core, "-o", program)
    return program


def test_it_has_not_grown_and_has_the_calls_of_a_camera(core):
    calls = set(run("nm", "--dynamic", "--defined-only", "--format=just-symbols", core).stdout.split())
    assert {"hz_gallery_search", "hz_gallery_locate", "hz_tracker_update"} <= calls and "hz_create" not in calls
    assert core.stat().st_size <= 2_500_000


def test_it_gives_the_same_answers(camera_loop, answers_as_here):
    answers_as_here("camera_loop", camera_loop)


def test_it_says_that_it_cannot_search_an_export_of_a_networks_features(camera_loop, tmp_path):
    hz.Gallery(profile="delg").save(tmp_path / "export")
    assert "the smallest core cannot" in run(camera_loop, tmp_path / "export", "64", "64", status=1).stderr
