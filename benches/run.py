"""Measures hz-rerank and its peers in one run:  run.py DATA_DIR [PART...]

DATA_DIR holds smvs/, grocery/, planar/ and large/, as docs/benchmarks.md describes.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import galleries
import interfaces
import neural
import objects
import peers
import surface
import toolbox
import training
from hz_rerank import Entry, Features, Handle, Image, is_verified
from hz_rerank._calls import Array
from measure import ONE_THREAD, SETS, Job, Row, faster, load, prepared, race, slower
from sets import Figures, overlap_error


def retrieval(data: Path, name: str) -> Iterator[Row]:
    """Accuracy, and the time from files to ranks on one thread."""
    images, start = load(data, name), time.perf_counter()
    results = Handle(ONE_THREAD).rerank(images.queries, images.gallery)
    middle = time.perf_counter()
    orders, inliers = peers.pipeline(images.queries, images.gallery)
    ours, theirs = middle - start, time.perf_counter() - middle
    yield f"{name}: files to ranks", f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}×"

    figures = images.figures(results["index"], is_verified(results))
    # The peer has no line of its own, so it gets the lowest at which it raises no more false alarms.
    wrong = np.sort(inliers[~images.right(orders)])[::-1]
    line = wrong[round(max(figures.false_alarm_rate, 0.03) * len(images.queries) - 0.499)]
    both = figures, images.figures(orders, inliers > line)
    texts: dict[str, Callable[[Figures], str]] = {
        "mAP": lambda side: f"{side.map * 100:.1f}",
        "Rank-1": lambda side: f"{side.rank1 * 100:.1f}",
        "accuracy; false alarms a query": lambda side: f"{side.accuracy * 100:.1f}; {side.false_alarm_rate:.3f}",
    }
    for figure, text in texts.items():
        yield f"{name}: {figure}", text(both[0]), text(both[1]), ""


def planar_errors(data: Path) -> Array:
    """For each pair: our error, and that of OpenCV at 640 px and at full size."""
    handle, errors = Handle(), []
    for truth in sorted((data / "planar").glob("*/H1to*p.txt")):
        first, second = truth.with_name("img1.jpg"), truth.with_name(f"img{truth.name[4]}.jpg")
        found = [peers.magsac(*(peers.root_sift(path, side) for path in (first, second)))[0] for side in (640, None)]
        found.insert(0, handle.verify(first, second).transform)
        shapes = [peers.read_gray(path).shape for path in (first, second)]
        errors.append([overlap_error(homography, np.loadtxt(truth), shapes) for homography in found])
    return np.array(errors)


def planar(data: Path) -> Iterator[Row]:
    errors = planar_errors(data)
    ours, small, full = (errors < 3).sum(0)
    yield f"planar: of {len(errors)} pairs, within 3 px", str(ours), f"{small} at 640 px, {full} at full size", ""


def as_sift(features: Features) -> peers.Sift:
    keypoints, codes = features.keypoints, features.descriptors
    descriptors = codes.astype("f4")
    return peers.Sift(keypoints[:, :2].copy(), descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True))


def verification(data: Path) -> Iterator[Row]:
    """The time for each pair of a shortlist of 100, scoring of the shortlist included on our side."""
    best = Handle(ONE_THREAD)
    os.environ["HZ_SIMD"] = "avx2" if best.simd == "avx512" else "portable"
    lesser = Handle(ONE_THREAD)
    del os.environ["HZ_SIMD"]

    def verify_all(query: peers.Sift, shortlist: list[peers.Sift]) -> list[int]:
        return [peers.fastest_verifier(query, image) for image in shortlist]

    for name in ("smvs", "grocery"):
        images = load(data, name)
        paths = images.queries[:: len(images.queries) // 12]
        queries, gallery = best.extract_all(paths), best.extract_all(images.gallery)
        lists = Handle("shortlist = 0").rerank(queries, gallery)["index"][:, :100]
        opencv = [peers.root_sift(path) for path in paths], [peers.root_sift(path) for path in images.gallery]
        own = [as_sift(features) for features in queries], [as_sift(features) for features in gallery]
        passed = [[Features.from_arrays(sift.points, sift.descriptors) for sift in part] for part in opencv]
        sides: list[Sequence[Job]] = [
            [prepared(handle, [first[q]], [second[i] for i in row]) for q, row in enumerate(lists)]
            for handle, (first, second) in [(best, (queries, gallery)), (lesser, (queries, gallery)), (best, passed)]
        ]
        for first, second in (opencv, own):
            sides.append([partial(verify_all, first[q], [second[i] for i in row]) for q, row in enumerate(lists)])
        ours, on_lesser, foreign, theirs, theirs_on_own = (seconds / 100 for seconds in race(*sides, rounds=3))
        yield faster(f"{name}: verify a pair, {best.simd}", ours, theirs)
        yield faster(f"{name}: verify a pair, {lesser.simd}", on_lesser, theirs)
        yield faster(f"{name}: the peer on our 32-D descriptors", ours, theirs_on_own)
        yield faster(f"{name}: both on OpenCV's 128-D descriptors", foreign, theirs)


def extraction(data: Path) -> Iterator[Row]:
    handle = Handle(ONE_THREAD)
    frames = [cv2.resize(peers.read_gray(path), (640, 480)) for path in load(data, "smvs").queries[::10]]
    count = statistics.mean(len(features.keypoints) for features in handle.extract_all(frames))
    ours = [partial(handle.extract_all, [frame]) for frame in frames]
    yield faster(f"extract 640 × 480, {count:.0f} features", *race(ours, [partial(peers.detect, f) for f in frames]))
    orb = [partial(cv2.ORB.create(1000).detectAndCompute, frame, None) for frame in frames]
    for profile in ("builtin", "compact"):
        own = Handle(ONE_THREAD, profile=profile)
        ours = [partial(own.extract_all, [frame]) for frame in frames]
        yield faster(f"{profile}: the same beside ORB", *race(ours, orb))
    photos = sorted((data / "large").glob("*.jpg"))
    ours = [partial(handle.extract_all, [path]) for path in photos]
    yield faster("extract a 5 MP JPEG file", *race(ours, [partial(peers.root_sift, path) for path in photos]))
    reduced = [partial(cv2.imread, str(path), cv2.IMREAD_REDUCED_COLOR_4) for path in photos]
    yield slower("the same over libjpeg-turbo's decoding at a quarter", *race(ours, reduced))


def threads(data: Path) -> Iterator[Row]:
    """Two threads beside one."""
    images = load(data, "smvs")
    query_files, gallery_files = images.queries, images.gallery
    queries, gallery = Handle().extract_all(query_files), Handle().extract_all(gallery_files)
    frames = [peers.read_gray(path) for path in images.queries[::5]]
    cases: dict[str, Callable[[Handle], list[Job]]] = {
        "all queries, from files": lambda handle: [prepared(handle, query_files, gallery_files)],
        "one query, from files": lambda handle: [prepared(handle, query_files[:1], gallery_files)],
        "one query, features in hand": lambda handle: [prepared(handle, [q], gallery) for q in queries[::5]],
        "one query as pixels, gallery in hand": lambda handle: [prepared(handle, [q], gallery) for q in frames],
        "one query as a file, gallery in hand": lambda handle: [
            prepared(handle, [q], gallery) for q in query_files[::5]
        ],
    }
    for name, jobs in cases.items():
        sides = [jobs(Handle(f"threads = {count}\ncache_mb = 0")) for count in (2, 1)]
        yield faster(f"two threads beside one: {name}", *race(*sides))


def cache(data: Path) -> Iterator[Row]:
    """One query a call against a gallery that the handle has seen, beside its features in hand."""
    images, handle = load(data, "smvs"), Handle(ONE_THREAD)
    files = images.queries[::10]
    gallery = handle.extract_all(images.gallery)
    kinds: dict[str, Sequence[Entry]] = {
        "paths": images.gallery,
        "JPEG buffers": [path.read_bytes() for path in images.gallery],
        "grey pixels": [peers.read_gray(path) for path in images.gallery],
        "BGR pixels": [Image(np.asarray(cv2.imread(str(path))), "bgr") for path in images.gallery],
    }
    for kind, seen in kinds.items():
        for form, queries in (("file", files), ("features", handle.extract_all(files))):
            again, in_hand = race(*([prepared(handle, [query], g) for query in queries] for g in (seen, gallery)))
            yield slower(f"gallery as {kind} beside features; query as {form}", again, in_hand)


PARTS: dict[str, Callable[[Path], Iterator[Row]]] = {
    **{part.__name__: part for part in (verification, extraction, threads, cache, planar)},
    **{name: partial(retrieval, name=name) for name in SETS},
    **{
        part.__name__: part
        for part in (
            galleries.gallery,
            galleries.million,
            galleries.paths,
            interfaces.wrappers,
            interfaces.firmware,
            neural.delf,
            neural.network,
            neural.profiles,
            neural.places,
            objects.locate,
            objects.track,
            objects.pairs,
            toolbox.methods,
            toolbox.vectors,
            toolbox.pooling,
            training.training,
            surface.surface,
            surface.soak,
        )
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    arguments = parser.parse_args()
    parts = [PARTS.get(name) or parser.error(f"no part is named {name}") for name in arguments.parts or PARTS]
    cv2.setNumThreads(1)
    threadpool_limits(1)
    kernels = ", ".join(sorted({str(pool.get("architecture")) for pool in threadpool_info()}))
    print(f"hz-rerank on {Handle().simd}; OpenCV {cv2.__version__}; numpy {np.__version__}; BLAS kernels {kernels}\n")
    print("| | hz-rerank | beside | ratio |\n|---|---|---|---|")
    for part in parts:
        for row in part(arguments.data):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
