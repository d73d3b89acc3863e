"""Tracking through rendered clips, whose outlines are known."""

import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest

import compose
import hz_rerank
from hz_rerank import Gallery, Image, Tracker
from support import run

# The scene, its first frame and the one after its last.
PASSES = [(1, 5, 40), (2, 20, 75), (1, 80, 100)]


def picture(scenes, number):
    return compose.read(scenes / f"gallery/scene-{number:02}/picture.jpg")


@pytest.fixture(scope="module")
def gallery(scenes):
    gallery = Gallery()
    for number in range(1, 9):
        gallery.add(str(number), Image(picture(scenes, number), "bgr"), data=b"about %d" % number)
    return gallery


@pytest.fixture(scope="module")
def clip(scenes):
    passes = [(picture(scenes, number), *span) for number, *span in PASSES]
    return list(compose.clip(picture(scenes, 30), passes, 100, np.random.default_rng(0)))


def tracked(gallery, frames):
    tracker = Tracker(gallery)
    return [*(tracker.update(frame, number / 25) for number, frame in enumerate(frames)), tracker.finish()]


def appearances(all_tracks):
    return [(t.id, t.first_frame, t.last_frame) for tracks in all_tracks for t in tracks if t.state == "gone"]


def assert_passes(found):
    assert [id for id, *_ in found] == [str(number) for number, *_ in PASSES]
    for (_, first, last), (_, start, end) in zip(found, PASSES, strict=True):
        assert start <= first <= start + 16 and end - 4 <= last < end


def test_each_pass_is_one_track_with_its_events_and_a_steady_outline(gallery, clip):
    all_tracks, errors = tracked(gallery, [Image(frame, "bgr") for frame, _ in clip]), []
    assert_passes(appearances(all_tracks))
    for number in (1, 2, 3):
        states = [track.state for tracks in all_tracks for track in tracks if track.number == number]
        assert states[0] == "appeared" and states[-1] == "gone" and set(states[1:-1]) <= {"visible", "hidden"}
    for tracks, (_, outlines) in zip(all_tracks, clip, strict=False):
        errors += [np.abs(t.outline - outlines[t.number - 1]).max() for t in tracks if t.state == "visible"]
        assert all(track.data == f"about {track.id}".encode() for track in tracks)
    assert len(errors) > 75 and np.median(errors) < 1 and np.percentile(errors, 95) < 5


def test_a_cover_is_bridged_and_a_second_copy_gets_its_own_track(scenes, gallery):
    frames = []
    for number in range(60):
        frame, image = picture(scenes, 30), picture(scenes, 3)
        for centre in [(150 + number, 150), (460, 340 - number)][: 1 + (number >= 10)]:
            compose.paste(frame, image, compose.pose(image, centre, 250, 0))
        frame[:, : 340 * (25 <= number < 42)] = 90
        frames.append(Image(frame, "bgr"))
    all_tracks = tracked(gallery, frames)
    assert [(id, last) for id, _, last in appearances(all_tracks)] == [("3", 59)] * 2
    assert [(track.number, track.state) for track in all_tracks[30]] == [(1, "hidden"), (2, "visible")]
    assert [(track.number, track.state) for track in all_tracks[59]] == [(1, "visible"), (2, "visible")]


def test_two_like_objects_that_cross_stay_two_tracks(scenes, gallery):
    frames, image = [], picture(scenes, 3)
    for number in range(50):
        frames.append(frame := picture(scenes, 30))
        for x in 510 - 8 * number, 130 + 8 * number:
            compose.paste(frame, image, compose.pose(image, (x, 240), 220, 0))
    all_tracks = tracked(gallery, [Image(frame, "bgr") for frame in frames])
    assert appearances(all_tracks) == [("3", 0, 49)] * 2
    assert sorted(track.outline.mean(0)[0] for track in all_tracks[49]) == pytest.approx([118, 522], abs=2)


def test_a_look_alike_that_takes_an_objects_place_is_another_appearance(scenes):
    image, gallery, frames = picture(scenes, 4), Gallery(), []
    for name, own in ("red", image), ("blue", image[..., ::-1].copy()):
        gallery.add(name, Image(own, "bgr"))
        compose.paste(frame := picture(scenes, 30), own, compose.pose(own, (320, 240), 400, 0.1))
        frames += [Image(frame, "bgr")] * 50
    assert [id for id, *_ in appearances(tracked(gallery, frames))] == ["red", "blue"]


def test_frames_may_be_features(gallery, clip):
    found = appearances(tracked(gallery, gallery.handle().extract_all([Image(frame, "bgr") for frame, _ in clip[:45]])))
    assert [id for id, *_ in found] == ["1", "2"]


def test_a_tracker_goes_on_after_an_error_and_outlives_its_gallery(scenes):
    gallery, frame = Gallery(), Image(picture(scenes, 1), "bgr")
    gallery.add("1", frame)
    tracker = Tracker(Gallery.load(gallery.to_bytes()))
    assert [track.state for track in tracker.update(frame, 5)] == ["appeared"]
    for seconds in (4, np.nan):
        with pytest.raises(hz_rerank.ArgumentError, match="seconds"):
            tracker.update(frame, seconds)
    with pytest.raises(hz_rerank.FileError, match="missing"):
        tracker.update("missing.jpg", 5)
    assert [track.state for track in tracker.update(np.zeros((1, 1), "u1"), 5.1)] == ["hidden"]
    assert [track.state for track in tracker.update(frame, 5.2)] == ["visible"]
    assert len(tracker.finish()) == 1 and tracker.update(frame, 0)[0].number == 1


def y4m(frames, kind="420jpeg"):
    """`kind` is that of the header."""
    chunks = [b"YUV4MPEG2 W%d H%d F50:2 Ip A1:1 C%s XYSCSS=any\n" % (*frames[0].shape[1::-1], kind.encode())]
    for frame in frames:
        y, v, u = cv2.cvtColor(frame, cv2.COLOR_BGR2YCrCb).transpose(2, 0, 1) * 0.86 + 18
        down, across = {"420": (2, 2), "422": (1, 2)}.get(kind[:3], (1, 1))
        planes = [y, u[::down, ::across], v[::down, ::across]][: 1 if kind == "mono" else 3]
        chunks += [b"FRAME\n", *((p * 4).astype("<u2") if kind.endswith("p10") else p.astype("u1") for p in planes)]
    return b"".join(
        bytes(np.ascontiguousarray(chunk).data) if isinstance(chunk, np.ndarray) else chunk for chunk in chunks
    )


@pytest.fixture(scope="module")
def folder(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gallery")
    for number in range(1, 5):
        shutil.copytree(scenes / f"gallery/scene-0{number}", folder / str(number))
    return folder


def test_the_command_reads_a_file_or_a_pipe(hz, folder, clip, tmp_path):
    (video := tmp_path / "clip.Y4M").write_bytes(y4m([frame for frame, _ in clip]))
    report = json.loads(run(hz, "track", folder, video, "--json").stdout)
    assert_passes([(own["label"], own["first_frame"], own["last_frame"]) for own in report["appearances"]])
    piped = subprocess.run([hz, "track", folder, "-", "--json"], input=video.read_bytes(), capture_output=True)
    assert json.loads(piped.stdout) == report
    events = [line.split()[6] for line in run(hz, "track", folder, video).stdout.splitlines()]
    assert events == ["appears", "appears", "goes", "appears", "goes", "goes"]
    lines = [json.loads(line) for line in run(hz, "track", folder, video, "--frames").stdout.splitlines()]
    assert [line["frame"] for line in lines] == [*range(100), None]
    assert lines[60]["objects"][-1]["outline"] == pytest.approx(clip[60][1][1], abs=8)
    sightings = [json.loads(line) for line in run(hz, "search", folder, video, "--json").stdout.splitlines()]
    assert [own["label"] for own in sightings] == ["1", "2", "1"] and sightings[1]["to"] == pytest.approx(2.9, abs=0.35)


@pytest.mark.parametrize("kind", ["420", "422", "444", "mono", "420p10", "422p10", "444p10"])
def test_every_sampling_gives_the_same_outline_at_an_odd_size(hz, scenes, folder, kind, tmp_path):
    (tmp_path / "v").write_bytes(y4m([picture(scenes, 2)[:401, :533]] * 2, kind))
    (found,) = json.loads(run(hz, "track", folder, tmp_path / "v", "--frames").stdout.splitlines()[1])["objects"]
    assert found["label"] == "2" and found["outline"] == pytest.approx(compose.corners(picture(scenes, 2)), abs=1)


def test_a_video_that_breaks_off_gives_what_came_before_and_other_files_say_what_is_wrong(hz, scenes, folder, tmp_path):
    whole, video = y4m([picture(scenes, 2)] * 3), tmp_path / "v"
    video.write_bytes(whole[:-1000])
    done = run(hz, "track", folder, video, "--json", status=3)
    assert json.loads(done.stdout)["appearances"][0]["last_frame"] == 1 and "breaks off" in done.stderr
    for content, message in (
        (b"\0\0\0 ftypisom", "ffmpeg"),
        (whole[: whole.index(b"FRAME")], "no frames"),
        (whole.replace(b"C420jpeg", b"C411"), "pixel format"),
        (whole.replace(b"W640", b"W60000000"), "limit"),
        (whole.replace(b"FRAME", b"XRAME"), "corrupt"),
    ):
        video.write_bytes(content)
        assert message in run(hz, "track", folder, video, status=1).stderr


def test_damaged_headers_never_crash_the_command(hz, tmp_path):
    rng, export = np.random.default_rng(0), tmp_path / "export"
    Gallery(profile="compact").save(export)
    for kind in ["420", "422p10", "444", "mono"] * 15:
        file = bytearray(y4m([rng.integers(0, 255, (*rng.integers(1, 24, 2), 3), "u1")] * 2, kind))
        file[rng.integers(9, 40)] = rng.choice(list(b"0129 :WHFC\n"))
        done = subprocess.run([hz, "track", export, "-"], input=file, capture_output=True)
        assert done.returncode in (0, 1, 3), done.stderr
