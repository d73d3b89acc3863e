"""A fixed camera: its background and mask, and the two firmware examples."""

import pickle

import cv2
import numpy as np
import pytest

import hz_rerank as hz
from support import camera_frames, random_resnet, run, saved


@pytest.fixture(scope="module")
def frames(scenes):
    return camera_frames(scenes, (1280, 720))


# The objects are told apart even without a camera, unless a shared part will do.
ANY_PART = {"verify": {"same": "part"}}


def verified(handle, frames):
    return (handle.rerank(frames, frames)["similarity"] > 0.6).sum(1).tolist()


@pytest.mark.parametrize("kind", ["background", "mask"])
def test_two_objects_before_one_background_are_told_apart(frames, kind, tmp_path):
    """The first and the last frame show one object, and the others one each."""
    (empty, *shown), handle, mask = frames, hz.Handle(**ANY_PART), np.zeros(frames[0].shape, "u1")
    mask[200:520, 440:840] = 1
    assert verified(handle, shown) == [4] * 4 and verified(hz.Handle(), shown) == [2, 1, 1, 2]
    handle.set_camera(**{kind: empty if kind == "background" else mask})
    assert verified(handle, shown) == [2, 1, 1, 2]
    cv2.imwrite(str(tmp_path / "given.jpg"), empty if kind == "background" else 255 * mask)
    assert verified(hz.Handle(camera={kind: tmp_path / "given.jpg"}, **ANY_PART), shown) == [2, 1, 1, 2]
    handle.set_camera()
    assert verified(handle, shown) == [4] * 4


@pytest.mark.parametrize("kind", ["background", "mask"])
def test_a_camera_of_another_size_is_scaled_and_one_of_another_shape_is_an_error(frames, kind):
    (empty, *shown), handle, mask = frames, hz.Handle(**ANY_PART), np.zeros(frames[0].shape, "u1")
    mask[200:520, 440:840] = 1
    given = empty if kind == "background" else mask
    handle.set_camera(**{kind: cv2.resize(given, (640, 360), interpolation=cv2.INTER_AREA)})
    assert verified(handle, shown) == [2, 1, 1, 2]
    handle.set_camera(**{kind: cv2.resize(given, (640, 480))})
    with pytest.raises(hz.ArgumentError, match="1280 × 720 pixels.*another shape, 640 × 480"):
        handle.rerank(shown, shown)


def test_a_pickled_gallery_keeps_its_camera(frames):
    gallery = hz.Gallery(**ANY_PART)
    gallery.add("another object", frames[2])
    assert gallery.search(frames[1:2])[0][0].verified
    gallery.handle().set_camera(frames[0])
    assert not pickle.loads(pickle.dumps(gallery)).search(frames[1:2])[0][0].verified


def test_other_images_keep_their_features(frames, scenes):
    handle, picture = hz.Handle(), scenes / "gallery/scene-01/picture.jpg"
    handle.set_camera(frames[0])
    assert handle.extract(picture).to_bytes() == hz.Handle().extract(picture).to_bytes()
    assert (
        len(handle.extract(cv2.resize(cv2.imread(str(picture), 0), (1280, 720)))) > 950
        and len(handle.extract(frames[0])) == 0
    )
    for given, message in (
        ({"mask": np.ones((99, 99), "u1")}, "one colour"),
        ({"background": handle.extract(picture)}, "not features"),
    ):
        with pytest.raises(hz.ArgumentError, match=message):
            handle.set_camera(**given)


def test_a_networks_features_leave_the_background_too(frames, tmp_path):
    handle = hz.Handle(profile="delg", network={"model": saved(tmp_path, random_resnet())})
    handle.set_camera(frames[0])
    points = handle.extract(frames[1]).keypoints[:, :2]
    assert len(points) > 100 and (np.abs(points - [640, 360]) < [400, 330]).all()


def test_the_camera_loop_says_what_appears_and_goes(target, scenes, frames, tmp_path):
    gallery = hz.Gallery(profile="compact")
    gallery.add_all(["one", "two"], [scenes / f"gallery/scene-0{number}/picture.jpg" for number in (1, 2)])
    gallery.save(tmp_path / "export")
    (tmp_path / "frames").write_bytes(b"".join((frame.tobytes() + b"\x80" * (frame.size // 2)) * 3 for frame in frames))
    with open(tmp_path / "frames") as stream:
        lines = run(target / "c/camera_loop", tmp_path / "export", "1280", "720", stdin=stream).stdout.splitlines()
    # The first object is back within a second, and so keeps its track.
    assert [(*line.split()[:2], line.split()[-1]) for line in lines] == [
        (event, *track) for event in ("appeared", "gone") for track in (("1", "one"), ("2", "two"))
    ]


def test_the_npu_loop_says_what_each_map_shows(target, tmp_path):
    maps = np.random.default_rng(0).integers(-100, 100, (3, 20, 24, 256), "i1")
    (tmp_path / "maps").write_bytes(np.stack([*maps[:2, :, :20], *maps[::-1, :, 4:]]).tobytes())
    with open(tmp_path / "maps") as stream:
        lines = run(target / "c/npu_loop", "2", stdin=stream).stdout.splitlines()
    assert [line.split()[-1] for line in lines] == ["nothing", "object-1", "object-0"]
