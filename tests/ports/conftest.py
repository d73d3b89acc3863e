import numpy as np
import pytest

import hz_rerank as hz
from support import camera_frames, run


@pytest.fixture(scope="session")
def answers_as_here(target, scenes, tmp_path_factory):
    """Asserts that a command for an example prints what this machine's example does, similarities included."""
    folder = tmp_path_factory.mktemp("streams")
    gallery, pictures = hz.Gallery(profile="compact"), sorted(scenes.glob("gallery/*/*.jpg"))[1:]
    gallery.add_all([path.parent.name for path in pictures], pictures)
    gallery.save(folder / "export")
    frames = [(frame.tobytes() + b"\x80" * (frame.size // 2)) * 2 for frame in camera_frames(scenes, (640, 360))]
    maps = np.random.default_rng(0).integers(-100, 100, (2, 20, 24, 256), "i1")
    (folder / "camera_loop").write_bytes(b"".join(frames))
    (folder / "npu_loop").write_bytes(np.stack([*maps[:, :, :20], maps[1, :, 4:]]).tobytes())
    arguments = {"camera_loop": [folder / "export", "640", "360"], "npu_loop": ["2"]}

    def output(example, *command, **options):
        with open(folder / example) as stream:
            return run(*command, *arguments[example], stdin=stream, **options).stdout

    here = {example: output(example, target / "c" / example) for example in arguments}
    assert here["camera_loop"].split()[5::6] == ["scene-01", "scene-02", "scene-03"] * 2
    assert here["npu_loop"].endswith("object-1\n")

    def check(example, *command, **options):
        assert output(example, *command, **options) == here[example]

    return check
