"""The command with the Cargo feature opencv, on a generated video."""

import json

import cv2
import numpy as np
import pytest

from support import run


def test_search_says_what_a_video_shows_and_when(root, scenes, tmp_path):
    # The build has the usual one's dependencies, and leaves that command as it is.
    building = "cargo", "install", "--locked", "--path", root / "cli", "--features", "opencv", "--debug"
    run(*building, "--root", tmp_path, "--target-dir", root / "target")
    writer = cv2.VideoWriter(video := str(tmp_path / "clip.AVI"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 480))
    first, second = (cv2.imread(str(scenes / f"query/scene-0{number}/photo-0.jpg")) for number in (3, 5))
    blank = np.zeros_like(first)
    for frame, count in ((blank, 10), (first, 8), (blank, 4), (first, 8), (second, 10), (blank, 20), (second, 5)):
        for _ in range(count):
            writer.write(frame)
    writer.release()
    hz = tmp_path / "bin/hz"
    seen = [
        json.loads(line)
        for line in run(hz, "search", scenes / "gallery", video, "--every", "0.1", "--json").stdout.splitlines()
    ]
    assert [sighting["label"] for sighting in seen] == ["scene-03", "scene-05", "scene-05"]
    assert [sighting[end] for sighting in seen for end in ("from", "to")] == pytest.approx(
        [1, 2.9, 3, 3.9, 6, 6.4], abs=0.11
    )
    (tmp_path / "text.mp4").write_text("no video")
    for source in (tmp_path / "text.mp4", "camera:97"):
        assert "cannot open" in run(hz, "search", scenes / "gallery/scene-00", source, status=1).stderr
    assert "--features opencv" in run(root / "target/release/hz", "search", scenes / "gallery", video, status=1).stderr
