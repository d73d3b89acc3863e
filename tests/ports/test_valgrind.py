"""The examples under Valgrind: no bad access, and no leak."""

import shutil

import numpy as np
import pytest

import hz_rerank as hz
from support import camera_frames, run

VALGRIND = (
    "valgrind",
    "--quiet",
    "--error-exitcode=99",
    "--leak-check=full",
    "--errors-for-leak-kinds=definite,indirect",
)


@pytest.mark.parametrize("program", ["minimal", "retrieval_demo", "camera_loop", "npu_loop", "soak"])
def test_it_runs_clean(program, target, scenes, tmp_path):
    for part in ("gallery/scene-01", "gallery/scene-02", "query/scene-01"):
        shutil.copytree(scenes / part, tmp_path / part)
    pictures, gallery = sorted(tmp_path.glob("gallery/*/*.jpg")), hz.Gallery(profile="compact")
    gallery.add_all(["scene-01", "scene-02"], pictures)
    gallery.save(tmp_path / "export")
    frames = b"".join(
        frame.tobytes() + b"\x80" * (frame.size // 2)
        for frame in np.repeat(camera_frames(scenes, (320, 240))[:2], [1, 2], 0)
    )
    maps = np.random.default_rng(0).integers(-100, 100, (20, 20, 256), "i1").tobytes() * 2
    arguments, stream = {
        "minimal": ([scenes / "query/scene-01/photo-0.jpg", *pictures], b""),
        "retrieval_demo": ([tmp_path / name for name in ("gallery", "query", "out")], b""),
        "camera_loop": ([tmp_path / "export", "320", "240"], frames),
        "npu_loop": (["1"], maps),
        "soak": (["200", tmp_path / "g.hz"], b""),
    }[program]
    (tmp_path / "stream").write_bytes(stream)
    with open(tmp_path / "stream") as given:
        done = run(*VALGRIND, target / "c" / program, *arguments, stdin=given)
    assert done.stdout or "time limit" in done.stderr
