"""Benchmarks of large galleries, which hold the smvs gallery among distractors."""

import itertools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import peers
from hz_rerank import Gallery, Handle
from hz_rerank._calls import Array
from measure import ONE_THREAD, ROOT, Row, command, load, prepared, race, slower

DISTRACTORS = int(os.environ.get("HZ_DISTRACTORS", "100000"))
BATCH = 100
FRAME = np.array([[0, 0], [640, 0], [640, 480], [0, 480]], "f4")


def rendered(rng: np.random.Generator) -> Array:
    image = np.zeros((480, 640), "u1")
    radii = 240 / np.arange(1, 400)[:, None, None] ** 0.6
    shapes = rng.uniform(0, [640, 480], (399, 1, 2)) + rng.normal(0, 1, (399, 4, 2)) * (radii + 2)
    for corners, grey in zip(shapes.astype("i4"), rng.integers(0, 256, 399).tolist(), strict=True):
        cv2.fillConvexPoly(image, corners, [grey])
    return cv2.GaussianBlur(image, (3, 3), 0)


def warped(rng: np.random.Generator, photos: list[Array]) -> Array:
    """A turned, tilted and perhaps mirrored part of a photo."""
    photo, angle = photos[rng.integers(len(photos))], rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) * [rng.choice([-1, 1]), 1]
    corners = (FRAME - [320, 240] + rng.normal(0, 40, (4, 2))) @ turn * rng.uniform(0.5, 1.2) * max(photo.shape) / 640
    view = cv2.getPerspectiveTransform((corners + rng.uniform(0.3, 0.7, 2) * photo.shape[::-1]).astype("f4"), FRAME)
    return cv2.warpPerspective(photo, view, (640, 480), borderMode=cv2.BORDER_REFLECT)


def distractors(data: Path) -> Iterator[Array]:
    photos = [
        peers.read_gray(photo) for photo in load(data, "grocery").gallery + sorted(data.glob("planar/*/*.jpg")) * 10
    ]
    rng = np.random.default_rng(0)
    return (warped(rng, photos) if index % 4 else rendered(rng) for index in itertools.count())


def enrol(data: Path, path: Path, profile: str, frames: Iterator[Array], count: int) -> Iterator[Row]:
    images, gallery = load(data, "smvs"), Gallery.open(path, f"profile = '{profile}'", create=True)
    gallery.add_all(list(map(str, images.gallery)), images.gallery, [image.parent.name for image in images.gallery])
    yield f"{profile}: KB an image on disk, smvs alone", f"{path.stat().st_size / len(gallery) / 1e3:.1f}", "", ""
    alone, seconds, commands = rank1(gallery, data), [], []
    search = partial(command, "search", path, images.queries[0], "--set=threads=1")
    for first in range(0, count, BATCH):
        if first in (200, 20_000):
            commands += race([search], rounds=9)
        batch = list(itertools.islice(frames, BATCH))
        start = time.perf_counter()
        gallery.add_all([f"distractor {first + index}" for index in range(BATCH)], batch)
        seconds.append((time.perf_counter() - start) / BATCH)
    yield slower(f"{profile}: hz search among 20,000, over that among 500", commands[-1], commands[0])
    tenths = [float(part.mean()) for part in np.array_split(seconds, 10)]
    yield slower(f"{profile}: enrol an image, in the last tenth over the first", tenths[-1], tenths[0])
    yield f"{profile}: the longest batch of {BATCH}", f"{max(seconds) * BATCH:.1f} s", "", ""
    yield f"{profile}: KB an image on disk", f"{path.stat().st_size / len(gallery) / 1e3:.1f}", "", ""
    among = rank1(gallery, data)
    yield f"{profile}: smvs Rank-1 among the distractors, beside alone", f"{among:.1f}", f"{alone:.1f}", ""


def rank1(gallery: Gallery, data: Path) -> float:
    queries = load(data, "smvs").queries
    found = gallery.search(queries, 1)
    return 100 * float(np.mean([row[0].label == query.parent.name for row, query in zip(found, queries, strict=True)]))


def private_mb() -> float:
    """What is resident and comes from no file."""
    resident, shared = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    return (resident - shared) * os.sysconf("SC_PAGESIZE") / 1e6


def search(data: Path, path: Path, profile: str) -> list[Row]:
    """Meant for a fresh process, whose growth is then the gallery's."""
    cv2.setNumThreads(1)
    images = load(data, "smvs")
    queries = Handle(ONE_THREAD, profile=profile).extract_all(paths := images.queries[::10])
    before, start = private_mb(), time.perf_counter()
    gallery = Gallery.open(path, ONE_THREAD)
    gallery.search(queries[:1])
    opening = time.perf_counter() - start
    gallery.search(queries)
    private = private_mb() - before
    others = [peers.root_sift(image) for image in images.gallery[:25]]
    theirs = [
        partial(lambda q: [peers.fastest_verifier(q, image) for image in others], peers.root_sift(p)) for p in paths
    ]
    ours, pairs = race([partial(gallery.search, [query]) for query in queries], theirs, rounds=3)
    return [
        slower(f"{profile}: search {len(gallery)} images, over a pair of the pair verifier", ours, pairs / len(others)),
        slower(f"{profile}: open and search first, over a later search", opening, ours),
        (f"{profile}: MB of private memory", f"{private:.0f}", "", ""),
    ]


def measure(data: Path, profile: str, frames: Iterator[Array], count: int) -> Iterator[Row]:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        yield from enrol(data, path := Path(folder) / "large.hz", profile, frames, count)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            yield from fresh.submit(search, data, path, profile).result()


def gallery(data: Path) -> Iterator[Row]:
    for profile in ("builtin", "compact"):
        yield from measure(data, profile, distractors(data), DISTRACTORS)


def million(data: Path) -> Iterator[Row]:
    """Each distractor also comes mirrored, and both as negatives, which is quicker than making three more."""
    both = (own for frame in distractors(data) for own in (frame, cv2.flip(frame, 1)))
    yield from measure(data, "compact", (own for frame in both for own in (frame, cv2.bitwise_not(frame))), 10**6)


def paths(data: Path) -> Iterator[Row]:
    """The re-rank call on more files than the cache holds whole, with queries that it has not seen."""
    images, seconds = load(data, "smvs"), []
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        files = images.gallery + [Path(folder, f"{index}.jpg") for index in range(20_000 - len(images.gallery))]
        for path, frame in zip(files[len(images.gallery) :], distractors(data), strict=False):
            cv2.imwrite(str(path), frame)
        for count in (20_000, 4000):
            handle = Handle(ONE_THREAD)
            first, *later = (prepared(handle, [query], files[:count]) for query in images.queries[::15])
            first()
            seconds += race(later, rounds=1)
    yield slower("a warm call on 20,000 paths, over one on 4,000", *seconds)
