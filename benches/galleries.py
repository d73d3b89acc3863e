"""Benchmarks of a gallery file that holds the smvs gallery among 100,000 distractors."""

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
from hz_rerank import Gallery
from hz_rerank._calls import Array
from measure import ONE_THREAD, ROOT, Row, faster, load, race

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


def enrol(data: Path, path: Path, profile: str) -> Iterator[Row]:
    images, gallery = load(data, "smvs"), Gallery.open(path, f"profile = '{profile}'", create=True)
    gallery.add_all(
        [str(image) for image in images.gallery],
        images.gallery,
        [i.parent.name for i in images.gallery],
    )
    yield f"{profile}: KB an image on disk, smvs alone", f"{path.stat().st_size / len(gallery) / 1e3:.1f}", "", ""
    alone = rank1(gallery, data)
    photos = [
        peers.read_gray(photo) for photo in load(data, "grocery").gallery + sorted(data.glob("planar/*/*.jpg")) * 10
    ]
    rng, seconds = np.random.default_rng(0), []
    for first in range(0, DISTRACTORS, BATCH):
        batch = [warped(rng, photos) if index % 4 else rendered(rng) for index in range(BATCH)]
        start = time.perf_counter()
        gallery.add_all([f"distractor {first + index}" for index in range(BATCH)], batch)
        seconds.append((time.perf_counter() - start) / BATCH)
    tenths = [float(np.median(part)) for part in np.array_split(seconds, 10)]
    yield faster(f"{profile}: enrol an image, in the last tenth beside the first", tenths[-1], tenths[0])
    yield f"{profile}: KB an image on disk", f"{path.stat().st_size / len(gallery) / 1e3:.1f}", "", ""
    yield (
        f"{profile}: smvs Rank-1 among the distractors, beside alone",
        f"{rank1(gallery, data):.1f}",
        f"{alone:.1f}",
        "",
    )


def rank1(gallery: Gallery, data: Path) -> float:
    queries = load(data, "smvs").queries
    found = gallery.search(queries, 1)
    return 100 * float(np.mean([row[0].label == query.parent.name for row, query in zip(found, queries, strict=True)]))


def resident_kb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e3


def search(data: Path, path: Path, profile: str) -> list[Row]:
    """Meant for a fresh process, whose growth is then the gallery's."""
    cv2.setNumThreads(1)
    images, before, start = load(data, "smvs"), resident_kb(), time.perf_counter()
    gallery = Gallery.open(path, ONE_THREAD)
    gallery.search(images.queries[:1])
    opening, paths = time.perf_counter() - start, images.queries[::10]
    queries = gallery.handle().extract_all(paths)
    gallery.search(queries)
    resident = (resident_kb() - before) / len(gallery)
    others = [peers.root_sift(image) for image in images.gallery[:25]]
    theirs = [
        partial(lambda q: [peers.fastest_verifier(q, image) for image in others], peers.root_sift(p)) for p in paths
    ]
    ours, pairs = race([partial(gallery.search, [query]) for query in queries], theirs, rounds=3)
    return [
        faster(f"{profile}: search {len(gallery)} images, beside 25 pairs of the pair verifier", ours, pairs),
        (f"{profile}: open, with the first search", f"{opening:.2f} s", f"{opening / ours:.0f} searches", ""),
        (f"{profile}: KB an image in memory", f"{resident:.1f}", "", ""),
    ]


def gallery(data: Path) -> Iterator[Row]:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for profile in ("builtin", "compact"):
        with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
            yield from enrol(data, Path(folder) / "large.hz", profile)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                yield from fresh.submit(search, data, Path(folder) / "large.hz", profile).result()
