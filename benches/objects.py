"""Locating objects in photos, tracking them through clips, and finding the pairs in a collection."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import compose
import peers
from hz_rerank import Gallery, Image, Object, Tracker
from hz_rerank._calls import Array
from measure import Row, command, faster, load, race

SIDE, COLUMNS, ITEMS = 354, 6, 24


def gallery_of(paths: Sequence[Path]) -> Gallery:
    gallery = Gallery(threads=1)
    gallery.add_all([str(path) for path in paths], paths, [path.parent.name for path in paths])
    return gallery


def shelves(data: Path) -> Iterator[Row]:
    gallery = gallery_of(sorted((data / "shelves/products").glob("*/*.jpg")))
    for photo, truth in json.loads((data / "shelves/truth.json").read_text()).items():
        found, listed = Counter(o.label for o in gallery.locate(data / "shelves" / photo)), Counter(truth["counts"])
        others = sum(count for label, count in (found - listed).items() if truth["complete"] or label in listed)
        yield (
            f"{photo}: listed packs found; too many",
            f"{(found & listed).total()} of {listed.total()}; {others}",
            "",
            "",
        )


def distractors(data: Path, count: int) -> Iterator[Array]:
    """Parts of the unrelated photos, mirrored and in negative too, so that few are alike."""
    rng, photos = np.random.default_rng(0), [compose.read(path) for path in sorted((data / "photos").iterdir())]
    for index in range(count):
        photo = photos[index % len(photos)][:, :: rng.choice([-1, 1])]
        side = int(rng.integers(150, min(photo.shape[:2])))
        y, x = rng.integers(0, np.subtract(photo.shape[:2], side))
        yield compose.resized(photo[y : y + side, x : x + side], *rng.integers(240, 400, 2)) ^ int(rng.choice([0, 255]))


def judged(objects: Sequence[Object], labels: Sequence[str]) -> tuple[int, int]:
    """The cells of a composed shelf that have an object of their label, and the objects of another."""
    cells = [(object.outline.mean(0) // SIDE).clip(0, [COLUMNS - 1, ITEMS // COLUMNS - 1]) for object in objects]
    places = [int(y * COLUMNS + x) for x, y in cells]
    right = [place for place, object in zip(places, objects, strict=True) if object.label == labels[place]]
    return len(set(right)), len(objects) - len(right)


def opencv_locate(photo: bytes, products: Sequence[peers.Sift]) -> None:
    """SIFT at full size and, for each product, the fastest matcher and one transform after another."""
    gray = np.asarray(cv2.imdecode(np.frombuffer(photo, "u1"), cv2.IMREAD_GRAYSCALE))
    keypoints, descriptors = cv2.SIFT.create().detectAndCompute(gray, None)
    roots = np.sqrt(descriptors / (np.sum(descriptors, 1, keepdims=True) + 1e-9))
    scene = peers.Sift(np.array([keypoint.pt for keypoint in keypoints], "f4"), roots)
    for product in products:
        source, target = peers.matched_points(scene, product)
        while (
            len(source) >= 8 and (mask := cv2.estimateAffine2D(source, target, ransacReprojThreshold=10)[1]).sum() >= 8
        ):
            source, target = source[mask[:, 0] == 0], target[mask[:, 0] == 0]


def composed(data: Path) -> Iterator[Row]:
    """Shelves of 3 MP, each of 24 shop photos."""
    rng, queries = np.random.default_rng(0), load(data, "catalogue").queries
    chosen = [[queries[index] for index in row] for row in rng.permutation(len(queries))[: 20 * ITEMS].reshape(20, -1)]
    photos = [compose.jpeg(compose.mosaic([compose.read(path) for path in row], COLUMNS, SIDE, SIDE)) for row in chosen]
    products = [peers.root_sift(path) for path in load(data, "catalogue").gallery]
    (theirs,) = race([partial(opencv_locate, photo, products) for photo in photos[:4]], rounds=1)
    galleries = {
        "their own 480 photos": [path for row in chosen for path in row],
        "the catalogue": load(data, "catalogue").gallery,
        "864 other shop photos": load(data, "grocery").gallery,
    }
    for name, count in [*((name, 0) for name in galleries), ("the catalogue", 10_000)]:
        gallery = gallery_of(galleries[name])
        for index, image in enumerate(distractors(data, count)):
            gallery.add(str(index), Image(image, "bgr"))
        labels = ([path.parent.name for path in row] for row in chosen)
        found, false = np.sum(
            [judged(gallery.locate(photo), own) for photo, own in zip(photos, labels, strict=True)], 0
        )
        name = f"composed shelves against {name} and {count} distractors"
        yield f"{name}: found; false", f"{found / 20 / ITEMS:.1%}; {false / (found + false):.1%}", "", ""
        (ours,) = race([partial(gallery.locate, photo) for photo in photos], rounds=3)
        yield faster(f"{name}: time, beside OpenCV with the catalogue", ours, theirs)


def small_and_many(data: Path) -> Iterator[Row]:
    """Covers and paintings before a clutter of unrelated photos, with all of smvs as the gallery."""
    rng, paths = np.random.default_rng(1), load(data, "smvs").gallery
    gallery, flat = gallery_of(paths), [path for path in paths if not path.parent.name.startswith("landmark")]
    clutter = [compose.read(path) for path in sorted((data / "photos").iterdir())]
    for name, places in (("an object of 320 px in 5 MP", 1), ("21 copies side by side", 21)):
        exact, errors = 0, []
        for path in (flat[index] for index in rng.permutation(len(flat))[:20]):
            image = compose.read(path)
            photo = compose.mosaic([clutter[index] for index in rng.permutation(len(clutter))[:30]], 5, 518, 324)
            if places == 1:
                centre, slant = rng.uniform(250, [2340, 1690]), rng.uniform(-0.04, 0.04, (4, 2))
                outlines = [compose.pose(image, centre, 320, rng.uniform(-0.5, 0.5), slant)]
            else:
                step = np.ptp(compose.pose(image, (0, 0), 320, 0), axis=0) + 6
                outlines = [compose.pose(image, 300 + step * divmod(place, 3), 320, 0) for place in range(places)]
            for outline in outlines:
                compose.paste(photo, image, outline)
            objects = gallery.locate(compose.jpeg(photo))
            exact += [object.id for object in objects] == [str(path)] * places
            errors += [np.linalg.norm(object.outline - outlines, axis=2).max(1).min() for object in objects]
        yield f"{name}: exact; outlines within 4 px", f"{exact} of 20; {np.mean(np.array(errors) <= 4):.1%}", "", ""


def locate(data: Path) -> Iterator[Row]:
    for part in (shelves, small_and_many, composed):
        yield from part(data)


def track(data: Path) -> Iterator[Row]:
    """Clips of 640 × 480 in which four covers or paintings pass, some at once and one twice."""
    rng, paths = np.random.default_rng(2), load(data, "smvs").gallery
    flat = [path for path in paths if not path.parent.name.startswith("landmark")]
    backdrops, times = sorted((data / "photos").iterdir()), [(10, 70), (40, 110), (105, 160), (150, 200), (195, 240)]
    for size in (20, len(paths)):
        gallery, right, others = gallery_of(paths if size == len(paths) else flat[:: len(flat) // size][:size]), 0, 0
        known = [Path(id) for id in gallery.labels() if Path(id) in flat]
        seconds, errors = [], []
        for _ in range(10):
            shown = [known[index] for index in rng.permutation(len(known))[[0, 1, 2, 3, 0]]]
            passes = [(compose.read(path), *span) for path, span in zip(shown, times, strict=True)]
            backdrop = compose.resized(compose.read(backdrops[rng.integers(len(backdrops))]), 640, 480)
            tracker, gone = Tracker(gallery), []
            for number, (frame, outlines) in enumerate(compose.clip(backdrop, passes, 250, rng)):
                start = time.perf_counter()
                tracks = tracker.update(Image(frame, "bgr"), number / 25)
                middle = time.perf_counter()
                gone += [track for track in tracks if track.state == "gone"]
                true = {str(path): own for path, own in zip(shown, outlines, strict=True) if own is not None}
                seen = [track for track in tracks if track.state == "visible" and track.id in true]
                errors += [np.linalg.norm(track.outline - true[track.id], axis=1).max() for track in seen]
                if seen:
                    gallery.search([Image(frame, "bgr")], 1)
                    seconds.append((middle - start, time.perf_counter() - middle))
            gone += tracker.finish()
            once = sum(
                sum(track.id == str(path) and track.first_frame < end and track.last_frame >= first for track in gone)
                == 1
                for path, (first, end) in zip(shown, times, strict=True)
            )
            right, others = right + once, others + len(gone) - once
        name = f"tracking among {size}"
        yield f"{name}: passes with one appearance; other appearances", f"{right} of 50; {others}", "", ""
        yield (
            f"{name}: the worst corner's error, median and 95 %",
            "{:.1f} and {:.1f} px".format(*np.percentile(errors, [50, 95])),
            "",
            "",
        )
        yield faster(f"{name}: the mean frame with a tracked object, beside a search", *np.mean(seconds, 0))


def pairs(data: Path) -> Iterator[Row]:
    """The unrelated photos, of which every fifth has a copy of each kind."""
    rng, photos, seconds = np.random.default_rng(3), sorted((data / "photos").iterdir()), []
    for count in (len(photos) // 10, len(photos)):
        with tempfile.TemporaryDirectory() as folder:
            planted = {}
            for index, path in enumerate(photos[:count]):
                Path(folder, f"{index}-original").write_bytes(path.read_bytes())
                for way, (file, kind) in compose.copies(compose.read(path), rng).items() if index % 5 == 0 else ():
                    Path(folder, f"{index}-{way}").write_bytes(file)
                    planted[frozenset((f"{index}-original", f"{index}-{way}"))] = way, kind
            seconds += race([partial(command, "pairs", folder, "--set", "threads=1")], rounds=3)
            found = {
                frozenset(Path(pair[side]).name for side in "ab"): pair["kind"]
                for pair in command("pairs", folder)["pairs"]
            }
    right = Counter(way for pair, (way, kind) in planted.items() if found.get(pair) == kind)
    yield f"planted copies, found and rightly named: {dict(right)}", f"{right.total() / len(planted):.1%}", "", ""
    strangers = Counter(kind for pair, kind in found.items() if len({name.split("-")[0] for name in pair}) > 1)
    yield "pairs of different photos, by kind", str(dict(strangers)), "", ""
    few, many = seconds
    yield *faster("ten times the photos, beside a tenth", many, few)[:3], f"{many / few:.1f} times as long"
