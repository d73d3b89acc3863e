"""Every C call, Python method and subcommand, at a small size and at ten times the usual one.

The inputs are rendered here from seeded noise, so nothing has been tuned to them. A C call is timed where Python
makes it; the row also has the whole method's time, and that of a peer where there is one.
"""

import ctypes as c
import pickle
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import faiss
import numpy as np
from safetensors.numpy import save_file

import hz_rerank as hz
import peers
from hz_rerank import _abi
from hz_rerank._calls import Array
from hz_rerank.entries import Entries
from measure import ONE_THREAD, ROOT, Job, Row, milliseconds, race

# What each size is, as a multiple of the usual: 100 images, 1000 features or vectors, 0.3 megapixels.
SIZES = 0.1, 10.0
Cases = dict[str, Job | tuple[Job, Job]]


def picture(seed: int, pixels: float = 1.0) -> Array:
    rng, size = np.random.default_rng(seed), (round(640 * pixels**0.5), round(480 * pixels**0.5))
    layers = (
        cv2.resize(rng.random((3 * side, 4 * side), "f4"), size, interpolation=cv2.INTER_CUBIC) for side in (4, 12, 30)
    )
    return np.asarray(np.clip(sum(layers) * 140 - 80, 0, 255), "u1")


def write_sets(folder: Path, count: int) -> list[Path]:
    """Classes of two gallery images, of which every fifth has a query."""
    for seed in range(count // 2):
        whole = picture(seed, 1.3)
        for part, shift in [("gallery", 0), ("gallery", 30), ("query", 60)][: 2 + (seed % 5 == 0)]:
            (own := folder / part / str(seed)).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(own / f"{shift}.jpg"), whole[shift : shift + 480, shift : shift + 640])
    return sorted(folder.glob("gallery/*/*.jpg"))


def images(size: float, folder: Path, paths: list[Path]) -> Cases:
    handle, frame, ids = hz.Handle(ONE_THREAD), picture(0, size), list(map(str, paths))
    held, labels = handle.extract_all(paths), [path.parent.name for path in paths]
    memory, stored = hz.Gallery(ONE_THREAD), hz.Gallery.open(folder / "g.hz", ONE_THREAD, create=True)
    for gallery in memory, stored:
        gallery.add_all(ids, held, labels)
    export, learner = memory.to_bytes(), hz.Handle(ONE_THREAD, summary={"aggregation": "regional-vlad"})
    hz.learn_codebook(folder / "vlad", held, learner)
    regional, ranks = hz.Handle(ONE_THREAD, codebook=folder / "vlad"), handle.rerank(held[:10], held)
    classes = np.arange(len(paths)) // 2
    judged = ranks["index"], ranks["similarity"], classes[:10], classes
    asked, among, similarities, indices = Entries(held[:1]), Entries(held), (c.c_float * 5)(), (c.c_int * 5)()
    rows = c.byref(c.pointer(similarities)), c.byref(c.pointer(indices))

    def add_and_remove() -> None:
        stored.add("new", held[0])
        stored.remove(["new"])

    def track() -> None:
        tracker = hz.Tracker(memory)
        for number in range(12):
            tracker.update(frame, number / 25)
        tracker.finish()

    def replace_and_search() -> None:
        memory.add(ids[0], held[0], "0", replace=True)
        memory.search(held[:1])

    return {
        "Handle": lambda: hz.Handle(ONE_THREAD),
        "Handle, and its first call": lambda: hz.Handle(ONE_THREAD).rerank(paths[:1], held),
        "Handle.config, simd, seconds": lambda: (handle.config, handle.simd, handle.seconds),
        "Handle.extract, by pixels": (lambda: handle.extract(frame), lambda: peers.detect(frame)),
        "Handle.extract_all": lambda: handle.extract_all(paths),
        "Handle.extract with boxes": lambda: regional.extract(held[0], [[0, 0, 300, 300]] * round(10 * size)),
        "Handle.vocabulary": lambda: regional.vocabulary,
        "Handle.set_camera, by pixels": lambda: hz.Handle(ONE_THREAD).set_camera(frame),
        "Handle.rerank": lambda: handle.rerank(held[:1], held),
        "the re-rank call itself": lambda: _abi.library.hz_reRank_By_Geometric_Verification(
            handle._address, asked.array, 1, among.array, among.count, 5, *rows
        ),
        "Handle.rerank_shortlist": lambda: handle.rerank_shortlist(held[0], held),
        "Handle.verify, by pixels": lambda: handle.verify(frame, held[0]),
        "Handle.draw, by pixels": lambda: handle.draw(frame, frame),
        "Gallery, add_all": lambda: hz.Gallery(ONE_THREAD).add_all(ids, held),
        "Gallery.add_all, to a file": lambda: stored.add_all(ids, held, labels, replace=True),
        "Gallery.open, and its first search": lambda: hz.Gallery.open(folder / "g.hz", ONE_THREAD).search(held[:1]),
        "Gallery.add, remove, in a file": add_and_remove,
        "Gallery.add with replace, search": replace_and_search,
        "Gallery.search, of a file": lambda: stored.search(held[:1]),
        "Gallery.labels, len, features, handle": lambda: (
            stored.labels(),
            len(stored),
            stored.features(ids[-1]),
            stored.handle(),
        ),
        "Gallery.add with data": lambda: memory.add(ids[1], held[1], "0", data=bytes(1000), replace=True),
        "Gallery.locate, by pixels": lambda: memory.locate(frame),
        "Tracker, 12 frames by pixels": track,
        "Gallery.pairs": memory.pairs,
        "Gallery.vacuum": stored.vacuum,
        "Gallery.save": lambda: stored.save(folder / "export"),
        "Gallery.to_bytes": memory.to_bytes,
        "Gallery.load": lambda: hz.Gallery.load(export, ONE_THREAD),
        "Gallery.recognize": lambda: memory.recognize(held[:1]),
        "Gallery.assess": lambda: hz.Gallery.load(export, ONE_THREAD).assess(),
        "learn_codebook": lambda: hz.learn_codebook(folder / "vlad", held, learner),
        "evaluate": lambda: hz.evaluate(*judged),
        "find_threshold": lambda: hz.find_threshold(*judged, 0.1),
    }


def arrays(size: float, folder: Path) -> Cases:
    rng, count, side, handle = (
        np.random.default_rng(0),
        round(1000 * size),
        round(20 * size**0.5),
        hz.Handle(ONE_THREAD),
    )
    points, rows = rng.uniform(0, 640, (count, 2)).astype("f4"), rng.standard_normal((count, 128), "f4")
    moved = np.where(rng.random((count, 1)) < 0.5, points * 0.9 + 20, points[::-1]).astype("f4")
    features, cells = hz.Features.from_arrays(points, rows), rng.random((side, side, 512), "f4")
    features.save(folder / "a.delf")
    shapes = {"conv1.weight": (128, 512, 1, 1), "conv2.weight": (1, 128, 1, 1)}
    save_file({name: rng.standard_normal(shape, "f4") for name, shape in shapes.items()}, folder / "attention")
    for name, values in ("mean", rows[0]), ("projection", rows[:64].ravel()):
        hz.Features.from_arrays(points[:1], rows[:1], global_descriptor=values).save(folder / f"{name}.delf")
    file, delf, given, pca = (
        features.to_bytes(),
        (folder / "a.delf").read_bytes(),
        hz.Map(cells, "hwc"),
        hz.Pca.fit(rows, 64),
    )
    boxes, labels, attention = np.c_[points, points + 40], np.arange(count) % 10, hz.Attention(folder / "attention")
    quantizer = hz.Quantizer.fit(rows, 16, handle)
    codes, builtin = quantizer.encode(rows, handle), handle.extract(rng.integers(0, 255, (120, 160), "u1"))
    return {
        "Features.from_arrays": lambda: hz.Features.from_arrays(points, rows),
        "Features.keypoints, descriptors": lambda: (features.keypoints, features.descriptors),
        "Features.to_bytes": features.to_bytes,
        "Features.from_bytes": lambda: hz.Features.from_bytes(file),
        "Features.from_delf": lambda: hz.Features.from_delf(delf),
        "Features.save": lambda: features.save(folder / "a.features"),
        "pickle of Features": lambda: pickle.loads(pickle.dumps(features)),
        "fit_points": (
            lambda: hz.fit_points(points, moved),
            lambda: cv2.findHomography(points, moved, cv2.USAC_MAGSAC),
        ),
        "Handle.extract_maps": lambda: handle.extract_maps([hz.Level((32 * side,) * 2, given)], (32 * side,) * 2),
        "Handle.attach": lambda: handle.attach(builtin, features),
        "Attention, and its call": lambda: (hz.Attention(folder / "attention"), attention(given)),
        "gem": (lambda: hz.gem(given), lambda: np.cbrt((cells * cells * cells).mean((0, 1)))),
        "pool": lambda: hz.pool(given, handle),
        "receptive_field, boxes": lambda: hz.receptive_field([[7, 2, 3], [3, 2, 1]]).boxes(side, side),
        "select": (lambda: hz.select(rows[:, 0], count // 10), lambda: np.argsort(-rows[:, 0], kind="stable")),
        "suppress": (
            lambda: hz.suppress(boxes, rows[:, 0] + 9, 0.3, count),
            lambda: cv2.dnn.NMSBoxes(
                np.c_[points, np.full((count, 2), 40)].tolist(), (rows[:, 0] + 9).tolist(), 0, 0.3
            ),
        ),
        "Pca.fit": (lambda: hz.Pca.fit(rows, 64), lambda: np.linalg.eigh(np.cov(rows.T))),
        "Pca.supervised": lambda: hz.Pca.supervised(rows, 64, labels=labels.tolist()),
        "Pca.apply": (
            lambda: pca.apply(rows),
            partial(lambda mean, matrix: (rows - mean) @ matrix.T, pca.mean, pca.matrix),
        ),
        "Pca, save_codebook, load_codebook": lambda: (
            hz.Pca.save_codebook(folder / "pca", hz.Pca(pca.mean, pca.matrix)),
            hz.Pca.load_codebook(folder / "pca"),
        ),
        "Pca.from_delf": lambda: hz.Pca.from_delf(folder / "mean.delg_global", folder / "projection.delg_global"),
        "kmeans": (
            lambda: hz.kmeans(rows, 64, handle),
            lambda: faiss.Kmeans(128, 64, min_points_per_centroid=1).train(rows),
        ),
        "fit_mixture": lambda: hz.fit_mixture(rows, 16, handle),
        "search": (lambda: hz.search(rows[:64], rows, 10, handle), lambda: faiss.knn(rows[:64], rows, 10)),
        "Quantizer.fit": lambda: hz.Quantizer.fit(rows, 16, handle),
        "Quantizer.encode": lambda: quantizer.encode(rows, handle),
        "Quantizer.search": lambda: quantizer.search(rows[:64], codes, 10, handle),
        "vote, credibility": lambda: (hz.vote(labels, None, handle), hz.credibility(labels, labels, 10)),
    }


def commands(folder: Path, paths: list[Path]) -> Cases:
    gallery, queries, file = folder / "gallery", folder / "query", folder / "command.hz"
    (folder / "clip.y4m").write_bytes(b"YUV4MPEG2 W640 H480 Cmono\n" + (b"FRAME\n" + picture(0).tobytes()) * 25)
    lines: list[list[object]] = [
        ["enroll", file, gallery],
        ["search", file, paths[0]],
        ["recognize", file, paths[0]],
        ["locate", file, paths[0]],
        ["track", file, folder / "clip.y4m"],
        ["pairs", file],
        ["match", *paths[:2]],
        ["eval", file, queries],
        ["compare", gallery, queries, "--try=", "--try=summary.aggregation=vlad"],
        ["clean", file],
        ["extract", gallery, "--out", folder / "features"],
        ["info", file],
        ["export", file, folder / "command.export"],
        ["remove", file, paths[-1]],
        ["vacuum", file],
        ["codebook", gallery, "--out", folder / "codebook"],
        ["train", gallery, "--out", folder / "head", "--set=network.model=timm/resnet18.a1_in1k"],
        ["receptive-field", "7,2,3"],
    ]
    run = partial(subprocess.run, check=True, capture_output=True)
    return {
        f"hz {line[0]}": partial(run, [ROOT / "target/release/hz", *map(str, line), "--set=threads=1"])
        for line in lines
    }


def timed(job: Job, inside: dict[str, float], once: bool) -> tuple[float, dict[str, float]]:
    """The least of a few runs, with the seconds of each C call in it."""
    runs: list[tuple[float, dict[str, float]]] = []
    while len(runs) < (1 if once else 7) and sum(seconds for seconds, _ in runs) < 1:
        inside.clear()
        start = time.perf_counter()
        job()
        runs.append((time.perf_counter() - start, dict(inside)))
    return min(runs, key=lambda run: run[0])


def surface(_: Path) -> Iterator[Row]:
    inside, originals = (
        defaultdict[str, float](float),
        {name: getattr(_abi.library, f"hz_{name}") for name in _abi.CHECKED},
    )

    def clocked(name: str, function: Callable[..., Any], *arguments: Any) -> None:
        start = time.perf_counter()
        function(*arguments)
        inside[name] += time.perf_counter() - start

    rows, called = defaultdict[str, list[str]](list), defaultdict[str, set[str]](set)
    for name, function in originals.items():
        setattr(_abi.library, f"hz_{name}", partial(clocked, name, function))
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            paths = write_sets(folder := Path(scratch), round(100 * size))
            for name, case in (images(size, folder, paths) | arrays(size, folder) | commands(folder, paths)).items():
                ours, *theirs = case if isinstance(case, tuple) else [case]
                seconds, calls = timed(ours, inside, name.startswith("hz "))
                in_c = f" ({milliseconds(sum(calls.values()))} in C)" * bool(calls)
                beside = "".join(f", {race([peer], rounds=3)[0] / seconds:.1f}× the peer" for peer in theirs)
                rows[name].append(f"{milliseconds(seconds)} ms{in_c}{beside}")
                called[name] |= set(calls)
    for name, function in originals.items():
        setattr(_abi.library, f"hz_{name}", function)
    yield "", "a tenth of the usual size", "ten times", "C calls"
    yield from ((name, *times, " ".join(sorted(called[name] - {"interrupt_set"}))) for name, times in rows.items())  # type: ignore[misc]
    if missed := set(originals).difference(*called.values()):
        raise LookupError(f"no case times {sorted(missed)}")


def soak(_: Path) -> Iterator[Row]:
    subprocess.run(["make", "--silent", "target/c/soak"], cwd=ROOT, check=True)
    with tempfile.TemporaryDirectory() as folder:
        said = subprocess.check_output([ROOT / "target/c/soak", "1000000", f"{folder}/g.hz"], text=True)
    resident = ", ".join(f"{int(kilobytes) * 1024 / 1e6:.1f}" for kilobytes in said.split())
    yield "resident after each quarter of a million calls by eight threads", f"{resident} MB", "", ""
